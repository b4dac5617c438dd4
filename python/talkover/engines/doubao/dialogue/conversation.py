"""One Dialogue session: the service's events in, chunks out."""

import math
from functools import partial
from typing import Any
from uuid import uuid4

from talkover.engines.base import Brief, Listener
from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.dialogue import wire
from talkover.engines.doubao.dialogue.config import DialogueConfig
from talkover.engines.realtime import Limits, RealtimeConversation
from talkover.engines.realtime.utterances import Utterances
from talkover.errors import ProviderError
from talkover.stream.chunk import INTERRUPTED
from talkover.stream.line import Alarm, Line

_IDLE_S = 570.0
"""Just under the service's own ten minutes."""
_STALE_S = 2.0
"""How long the next turn's audio waits for the service to finish recognising an abandoned one."""


class DialogueConversation(RealtimeConversation):
    """With `Brief.turns` it is push-to-talk. `alone` is the library, which never gives up or rests."""

    def __init__(
        self,
        line: Line,
        brief: Brief,
        listener: Listener,
        client: Doubao,
        config: DialogueConfig,
        alone: bool,
    ) -> None:
        limits = Limits(config.connect_timeout_ms / 1000, math.inf if alone else _IDLE_S, persistent=alone)
        super().__init__(line, brief, listener, limits, brief.voice or config.speaker)
        self._client = client
        self._config = config
        self._alone = alone
        self._mode = "push_to_talk" if brief.turns else "text" if config.mode == "text" else "keep_alive"
        self._dialog_id = config.dialog_id or uuid4().hex
        self._session_id = ""
        self._utterances = Utterances(self)
        self._question = ""
        self._saying: str | None = None
        """Text that was sent for speech. The service sends no text events for it."""
        self._capturing = False
        self._recognising = False
        """The turn has had no ASREnded."""
        self._replying = False
        """The service owes a reply, or is sending one."""
        self._stale = 0
        """Abandoned turns that have had no ASREnded."""
        self._stale_alarm = Alarm(line)
        self._deaf = False
        """Any reply that shows itself is one that was interrupted."""

    def begin_utterance(self) -> None:
        if self._recognising or self._replying or self.responses:
            self.interrupt()
        self._capturing = self._recognising = True
        super().begin_utterance()

    def end_utterance(self) -> None:
        if self._capturing:
            self._capturing = False
            self.when_up(lambda: self.line.tell_after_audio(envelope.event(wire.END_ASR, self._session_id)))

    def ask(self, text: str) -> None:
        self.when_up(partial(self._request, wire.TEXT_QUERY, text))

    def say(self, text: str) -> None:
        self._saying = text
        self.when_up(partial(self._request, wire.SAY_HELLO, text))

    def interrupt(self) -> None:
        """ASREnded names no turn, so the next turn's audio waits for that of an abandoned one."""
        self._saying, self._deaf = None, True
        if self.is_up:
            if self._replying and self.brief.turns:
                self._tell(wire.INTERRUPT)
            if self._recognising or self._capturing:
                self.end_utterance()
                self._stale += 1
                self.line.pause_uplink()
                self._stale_alarm.set(_STALE_S, self._end_stale)
        self._capturing = self._recognising = self._replying = False
        self._utterances.fail_all(INTERRUPTED)
        super().interrupt()

    async def dial(self) -> None:
        self._session_id = str(uuid4())
        await self._client.connect(
            self.link, "dialogue", wire.RESOURCE, wire.dialect(self._config, self._session_id)
        )
        self._tell(envelope.START_CONNECTION)

    def goodbye(self) -> bytes:
        return envelope.event(envelope.FINISH_SESSION, self._session_id)

    def disconnected(self) -> None:
        self._saying, self._question, self._stale = None, "", 0
        self._capturing &= not self._alone  # the library voids the turn; a device's goes on
        self._recognising, self._replying = self._capturing, False
        self._stale_alarm.clear()
        self._utterances.fail_all("the provider's session ended")

    def translate(self, segment: int, text: bytes) -> None:
        try:
            frame = envelope.read(text, self.link.log_id)
        except ProviderError as error:
            return self.lose(error)
        if failure := frame.error(self.link.log_id):
            return self.rest() if failure.code == wire.IDLE_CODE and not self._alone else self.lose(failure)
        if segment:
            return self._on_reply(segment, frame.event, frame.body())
        match frame.event:
            case envelope.CONNECTION_STARTED:
                # The library's service remembers under the dialog id. The gateway knows what was heard.
                dialog_id, history = (self._dialog_id, []) if self._alone else (uuid4().hex, self.history)
                session = wire.session(self._config, self.brief, self._mode, dialog_id, history)
                self._tell(envelope.START_SESSION, session)
            case envelope.SESSION_STARTED:
                self.acknowledge()
            case envelope.SESSION_FINISHED | envelope.CONNECTION_FINISHED if self.is_up:
                self.lose(ProviderError("Doubao ended the session", log_id=self.link.log_id, retryable=True))
            case envelope.SESSION_FINISHED:
                self._tell(envelope.FINISH_CONNECTION)
                self.acknowledge()
            case envelope.USAGE if isinstance(usage := frame.body().get("usage"), dict):
                self.listener.on_usage(usage)
            case wire.ASR_ENDED if self._stale:
                self._end_stale()
            case wire.ASR_INFO | wire.ASR_RESPONSE | wire.ASR_ENDED if self.is_listening and not self._stale:
                self._on_speech(frame.event, frame.body())
        return None

    def _on_speech(self, event: int, body: dict[str, Any]) -> None:
        if event == wire.ASR_INFO:
            if not (question := str(body.get("question_id") or "")) or question != self._question:
                self._question, self._saying = question, None
                self._utterances.begin()
        elif event == wire.ASR_RESPONSE:
            self._utterances.guess(wire.hypothesis(body))
        elif self._recognising or "" in self._utterances or not self.brief.turns:
            self._recognising = self._deaf = False
            self._replying = bool(self._utterances.end())

    def _on_reply(self, segment: int, event: int | None, body: dict[str, Any]) -> None:
        if self._deaf:
            return self.line.retire(segment)
        raw_id = str(body.get("reply_id") or "")
        match event:
            case wire.CHAT_RESPONSE:
                self.responses.text(segment, raw_id, str(body.get("content") or ""))
            case wire.CHAT_ENDED:
                self.responses.text(segment, raw_id, "", done=True)
            case envelope.SENTENCE_START:
                self.responses.audio_started(segment, raw_id, wire.RATE)
                if self._saying is not None:
                    text, self._saying = self._saying, None
                    self.responses.final_text(segment, raw_id, text)
            case wire.TTS_ENDED:
                self._replying = False
        return None

    def _end_stale(self) -> None:
        self._stale -= 1
        if self._stale:
            self._stale_alarm.set(_STALE_S, self._end_stale)
        else:
            self._stale_alarm.clear()
        self.line.interrupt()
        self._tell(wire.INTERRUPT)
        self.line.start_uplink()

    def _request(self, event: int, text: str) -> None:
        self._replying, self._deaf = True, False
        self.line.expect_reply()
        self._tell(event, {"content": text})

    def _tell(self, event: int, body: dict[str, Any] | None = None) -> None:
        self.line.tell(envelope.event(event, self._session_id, body))

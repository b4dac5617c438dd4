"""Translation sessions, one to a connection: the service's events in, chunks out."""

import math
from uuid import uuid4

from talkover.engines.base import Brief, Listener
from talkover.engines.doubao import envelope
from talkover.engines.doubao.ast import wire
from talkover.engines.doubao.ast.config import AstConfig
from talkover.engines.doubao.client import Doubao
from talkover.engines.realtime import Limits, RealtimeConversation
from talkover.engines.realtime.utterances import Utterances
from talkover.errors import ConfigError, ProviderError
from talkover.stream.chunk import TEXT, Chunk
from talkover.stream.line import Line

_IDLE_S = 60.0
"""Without speech, before a continuous call stops paying for silence."""


class AstConversation(RealtimeConversation):
    """With `Brief.turns` each utterance has its own session. A sentence has a text and a speech route."""

    one_reply = False

    def __init__(
        self, line: Line, brief: Brief, listener: Listener, client: Doubao, config: AstConfig
    ) -> None:
        self._voice = brief.voice or config.speaker
        limits = Limits(config.connect_timeout_ms / 1000, math.inf if brief.turns else _IDLE_S)
        super().__init__(line, brief, listener, limits, self._voice or "of the speaker")
        self._client = client
        self._config = config
        self._session_id = ""
        self._utterances = Utterances(self)
        self._finishing = False
        """The audio is over, and the last results are still to come."""
        self._sentences = 0
        self._written: str | None = None
        """The translation so far of the sentence under way."""

    @property
    def owes_reply(self) -> bool:
        return self._finishing

    async def start(self) -> None:
        if self.brief.turns:
            self.drop()
        else:
            await super().start()

    def begin_utterance(self) -> None:
        self.interrupt()
        super().begin_utterance()

    def end_utterance(self) -> None:
        self._finishing = True
        self.when_up(self._finish_audio)

    def say(self, text: str) -> None:
        self.listener.on_error(ConfigError("doubao-translate cannot speak a given text"))

    def interrupt(self) -> None:
        """Within a turn the only way to stop the service is to leave its session."""
        self._finishing = False
        if self.brief.turns and self.is_up:
            self.line.interrupt()
            self.drop()
        elif not self.brief.turns or self.is_dialling:
            super().interrupt()

    async def dial(self) -> None:
        self._session_id = str(uuid4())
        dialect = wire.dialect(self._config, self._session_id, self.one_reply)
        await self._client.connect(self.link, "ast", wire.RESOURCE, dialect)
        self.line.tell(wire.start(self._config, self._session_id, self._voice))

    def goodbye(self) -> bytes:
        return b"" if self.brief.turns else wire.request(envelope.FINISH_SESSION, self._session_id)

    def disconnected(self) -> None:
        self._finishing = False
        self._utterances.fail_all("the provider's session ended")
        if self._written is not None:
            self._written = None
            self.end_sentence("the provider's session ended")

    def translate(self, segment: int, text: bytes) -> None:
        response = wire.read(text, self.link.log_id)
        if response.error:
            return self.lose(response.error)
        match response.event:
            case envelope.SESSION_STARTED:
                self.acknowledge()
            case envelope.SESSION_FINISHED:
                self._on_finished()
            case envelope.USAGE if response.usage:
                self.listener.on_usage(response.usage)
            case _ if not self.is_listening:
                pass
            case envelope.SENTENCE_START if segment:
                self.speak(segment)
            case envelope.SENTENCE_END if segment:
                self.spoke(segment)
            case wire.SOURCE_START | wire.SOURCE_DELTA:
                self._utterances.extend(response.text)
            case wire.SOURCE_END:
                self.recognised(self._utterances.end(response.text))
            case wire.TRANSLATION_DELTA:
                self._write(response.text)
            case wire.TRANSLATION_END:
                so_far = self._written or ""
                self._write(response.text[len(so_far) :] if response.text.startswith(so_far) else "")
                self._written = None
                self.end_sentence(None)
        return None

    def write(self, delta: str, first: bool) -> None:
        if first:
            self._sentences += 1
            self._emit(bos=True)
        self._emit(delta, bos=first)

    def end_sentence(self, error: str | None) -> None:
        if error is None:
            self._emit("", eos=True)
        self._emit(eos=True, error=error)

    def recognised(self, text: str) -> None:
        """A source sentence is final."""

    def speak(self, segment: int) -> None:
        self.responses.announce(segment, None)

    def spoke(self, segment: int) -> None:
        """All of a sentence's speech has come."""

    def translated(self) -> None:
        """All of a turn's results have come."""

    def _emit(
        self, text: str | None = None, bos: bool = False, eos: bool = False, error: str | None = None
    ) -> None:
        route, mime = f"{self.brief.call_id}:translation:{self._sentences}", None if text is None else TEXT
        self.listener.on_chunk(Chunk(route, "model", "assistant", text, mime, bos, eos, error))

    def _write(self, delta: str) -> None:
        if delta or self._written is None:
            self.write(delta, self._written is None)
        self._written = (self._written or "") + delta

    def _finish_audio(self) -> None:
        self.line.tell_after_audio(wire.request(envelope.FINISH_SESSION, self._session_id))
        self.line.pause_uplink()

    def _on_finished(self) -> None:
        if not self.is_up:
            self.acknowledge()
        elif not self._finishing:
            self.lose(ProviderError("Doubao ended the session", log_id=self.link.log_id, retryable=True))
        else:
            self._finishing = False
            self.translated()
            self.drop()


class CaptionedConversation(AstConversation):
    """For a device: the translation is the caption of its speech, and a turn has one reply."""

    def __init__(
        self, line: Line, brief: Brief, listener: Listener, client: Doubao, config: AstConfig
    ) -> None:
        super().__init__(line, brief, listener, client, config)
        self.one_reply = brief.turns
        self._segment = 0
        self._text = ""
        """Translation that no reply has taken yet."""
        self._understood = False
        """A session drops a reply that comes before the turn's first transcript."""

    def write(self, delta: str, first: bool) -> None:
        self._text += delta
        self._caption()

    def end_sentence(self, error: str | None) -> None:
        self._text += " " * bool(self._text or self.one_reply)

    def recognised(self, text: str) -> None:
        self._understood |= bool(text)
        self._caption()

    def speak(self, segment: int) -> None:
        self._segment = segment
        self._caption()

    def spoke(self, segment: int) -> None:
        if self.responses.get(segment):
            self.responses.text(segment, None, "", done=True)
        self._segment = 0

    def translated(self) -> None:
        if segment := self._segment:
            self.responses.text(segment, None, self._text, done=True)
            self.line.close_segment(segment)
        else:
            self._utterances.end()

    def disconnected(self) -> None:
        super().disconnected()
        self._segment, self._text, self._understood = 0, "", False

    def _caption(self) -> None:
        """Text that comes while a sentence is being spoken is the next one's, unless they are one reply."""
        if not self._segment or (self.one_reply and not self._understood):
            return
        if self.one_reply or not self.responses.get(self._segment):
            text, self._text = self._text, ""
            self.responses.text(self._segment, None, text)

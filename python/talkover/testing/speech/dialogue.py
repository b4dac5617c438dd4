"""Doubao Realtime Dialogue: speech or text in; transcript, reply text and reply audio out."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover._core import OpusDecoder
from talkover.testing import voice
from talkover.testing.hearing import Heard, Hearing
from talkover.testing.options import Failure
from talkover.testing.script import Answer, Reply
from talkover.testing.session import Event
from talkover.testing.speech import dialogue_wire as wire
from talkover.testing.speech.envelope import EventSession
from talkover.testing.speech.service import Refused, SpeechSimulator, check, header, whole_samples

APP_KEY = "PlgvMymc7f3tQnJ6"  # published, and the same for every customer
DIALOGUES = 1024  # kept for resuming by dialog id, so that a long run stays bounded
MEMORY = 40  # messages: the service restores 20 pairs
NO_TURN = 600  # s without a turn that end a session
FILE_END = 0.3  # s without audio that count as the end of an `audio_file`
EXIT_INTENT = "20000002"
USAGE = {
    f"{way}_{kind}_tokens": tokens
    for way, tokens in (("input", 100), ("cached", 0), ("output", 50))
    for kind in ("text", "audio")
}
CONVERSATION = tuple(f"Conversation{verb}" for verb in ("Create", "Update", "Retrieve", "Truncate", "Delete"))


class DialogueSession(EventSession):
    events_taken = (
        *("FinishSession", "UpdateConfig", "SayHello", "EndASR", "ClientInterrupt"),
        *("ChatTTSText", "ChatTextQuery", "ChatRAGText", *CONVERSATION),
    )

    def __init__(self, simulator: "DialogueSimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self.setup = wire.Setup()
        self.dialog_id = ""
        self.spoken: list[str] = []  # the texts of SayHello and ChatTTSText
        self._recall = simulator.dialogue
        self._items: deque[wire.Item] = deque()
        self._lengths: dict[str, int] = {}  # ms of audio sent of each reply
        self._question_id = ""
        self._speech_text: str | None = None
        self._turn_ended = False  # no audio has come since EndASR
        self._cut_at = math.inf  # when the late frames of an abandoned reply stop
        self._last_turn = self.clock.now()

    @property
    def mode(self) -> str | None:
        return self.setup.dialog.extra.input_mod

    @property
    def history(self) -> list[tuple[str, str]]:
        """The role and text of each message that the model knows, oldest first."""
        return [(item.role, item.text) for item in self._items]

    def say(self, answer: Answer) -> "asyncio.Future[Any]":
        """Begin a reply. Await the result to wait until it has been sent or cut off."""
        self._cut_at, self._last_turn = math.inf, self.clock.now()
        return self._speak(self._reply(answer))

    def on_start(self, body: Event) -> Event:
        self.setup = wire.read_setup(body, self.quirks)
        self.dialog_id = self.setup.dialog.dialog_id or f"dialog-{self.id}"
        self._items = self._recall(self.dialog_id)
        self._remember(self.setup.dialog.dialog_context)
        pause = self.setup.asr.extra.end_smooth_window_ms / 1000 or self.timing.end_of_turn
        if self.mode == "push_to_talk":
            pause = math.inf
        self.hearing = Hearing(self.next_turn, 16_000, pause, self.quirks.revise_transcript)
        self._opus = OpusDecoder() if self.setup.asr.audio_info.format == "speech_opus" else None
        self._speech_text, self._turn_ended, self._last_turn = None, False, self.clock.now()
        return {"dialog_id": self.dialog_id}

    async def on_audio(self, audio: bytes) -> None:
        if self.mode == "text":
            raise Refused("audio came in text mode")
        if self._opus and audio.startswith(b"OggS"):
            raise Refused("speech_opus takes bare packets, not Ogg", Failure.BAD_AUDIO)
        pcm = self._opus.decode(audio) if self._opus else whole_samples(audio)
        if self._opus and self._opus.concealed:
            raise Refused("the audio is not one Opus packet", Failure.BAD_AUDIO)
        self._record({"type": "TaskRequest"}, pcm)
        self._touch()
        self._turn_ended = False
        await self._listen(pcm)

    async def on_event(self, name: str, body: Event) -> None:
        if name in ("EndASR", "ClientInterrupt") and self.mode != "push_to_talk":
            raise Refused(f"{name} is only for push_to_talk")
        match name:
            case "FinishSession":
                self.state = "finishing"
                self._speak(self._become("connected", "SessionFinished", {}, self.timing.closed))
            case "UpdateConfig":
                update = check(wire.Setup, body, self.quirks)
                update.dialog.extra = self.setup.dialog.extra
                self.setup = self.setup.model_copy(update={key: getattr(update, key) for key in body})
                await self.emit("ConfigUpdated")
            case "EndASR":
                await self._end_turn()
            case "ClientInterrupt":
                self._abandon()
            case "SayHello":
                self._recite(check(wire.Content, body, self.quirks).content)
            case "ChatTTSText":
                self._take_speech_text(check(wire.SpeechText, body, self.quirks))
            case "ChatTextQuery":
                await self._query(check(wire.Content, body, self.quirks).content)
            case "ChatRAGText":
                documents = check(wire.Rag, body, self.quirks).external_rag
                self._recite(" ".join(each.get("content", "") for each in documents), "external_rag")
            case "ConversationTruncate":
                await self._truncate(check(wire.Truncate, body, self.quirks))
            case _:
                items = self._edit(name, check(wire.Items, body, self.quirks).items)
                answer = {"items": [item.model_dump() for item in items]}
                await self.emit(f"{name}d", None if name == "ConversationUpdate" else answer)

    async def on_heard(self, heard: Heard) -> None:
        if heard.stage == "start":
            self._question_id, self._last_turn = self.new_id("question"), self.clock.now()
            if self.mode != "push_to_talk":
                self._abandon()
            for _ in range(1 + self.quirks.repeat_speech_start):
                await self.emit("ASRInfo", {"question_id": self._question_id})
            return
        text = {"text": heard.text}
        result = {**text, "is_interim": heard.stage == "guess", "alternatives": [text]}
        await self.emit("ASRResponse", {"results": [result]})
        if heard.stage == "end":
            await self.emit("ASREnded")
            if heard.text:
                self._items.append(wire.Item(item_id=self._question_id, text=heard.text))
                self.say(heard.turn.reply)

    def tick(self) -> None:
        if self.state != "active":
            return
        if self.mode is None and self._is_idle():
            self.spawn(self.fail(Failure.AUDIO_IDLE))
        elif self.clock.now() - self._last_turn >= NO_TURN:
            self.spawn(self.fail(Failure.NO_TURN, by="frame"))
        elif (
            self.mode == "audio_file" and self.hearing.turn and self.clock.now() - self._touched[0] > FILE_END
        ):
            self.spawn(self._commit())

    def left(self) -> None:
        if self.state == "active" and not self.quirks.compatible:
            self.fault("no-close", "the socket closed without FinishSession")

    def _failure(self, code: int, message: str) -> Event:
        return {"error": message if "codes=" in message else f"sami error: codes={code}, desc={message}"}

    def _abandon(self) -> None:
        """The reply's audio goes on for a moment, and its closing events never come."""
        self._cut_at = min(self._cut_at, self.clock.now() + self.timing.stale)

    async def _end_turn(self) -> None:
        if self._turn_ended:
            raise Refused("EndASR came twice for one turn")
        self._turn_ended = True
        if self.hearing.turn:
            await self._commit()
        elif self.automatic:
            await self.emit("ASREnded")

    async def _query(self, text: str) -> None:
        self._question_id = self.new_id("question")
        self._items.append(wire.Item(item_id=self._question_id, text=text))
        if self.automatic:
            await self.emit("ChatTextQueryConfirmed", {"question_id": self._question_id})
            self.say(self.next_turn().reply)

    def _take_speech_text(self, part: wire.SpeechText) -> None:
        if not part.start and self._speech_text is None:
            raise Refused("ChatTTSText must begin with start: true")
        if self.hearing.turn and self.mode == "push_to_talk":
            raise Refused("ChatTTSText came before ASREnded")
        text = part.content if part.start else f"{self._speech_text}{part.content}"
        self._speech_text = None if part.end else text
        self._hush()
        if part.end:
            self._recite(text)

    def _recite(self, text: str, tts_type: str = "chat_tts_text") -> None:
        if self._simulator.record:
            self.spoken.append(text)
        if self.automatic:
            self.say(Reply(text, tts_type=tts_type))

    async def _reply(self, answer: Answer) -> None:
        reply = self._resolve(answer)
        if isinstance(reply, Failure):
            await self.fail(reply)
        if not isinstance(reply, Reply):
            return
        recited = reply.tts_type == "chat_tts_text"
        await self.clock.sleep(self.timing.speech_text if recited else self.timing.reply)
        if self._cut_at < math.inf:
            return
        ids = {"question_id": self._question_id, "reply_id": self.new_id("reply")}
        self._items.append(wire.Item(item_id=ids["reply_id"], role="assistant", text=reply.text))
        await self._stream(reply, ids, [] if recited else voice.deltas(reply.text))
        if self._cut_at < math.inf:
            return
        exits = reply.exit and self.setup.dialog.extra.enable_user_query_exit
        ends = [("TTSEnded", {**ids, "status_code": EXIT_INTENT} if exits else ids)]
        if not recited:
            order = {"first": 0, "last": 1, "either": self.random.randrange(2)}
            ends.insert(order[self.quirks.text_ends], ("ChatEnded", ids))
        await self.emit("TTSSentenceEnd", ids)
        await self.emit("UsageResponse", {"usage": USAGE})
        for name, body in ends:
            await self.emit(name, body)

    async def _stream(self, reply: Reply, ids: dict[str, str], text: list[str]) -> None:
        format = self.setup.tts.audio_config.format
        encoding = "float" if format == "pcm" else format
        audio = voice.pieces(voice.render(reply), encoding, voice.RATE, self.random, self.quirks.odd_audio)
        share, sent = math.ceil(len(text) / max(1, len(audio))), 0.0
        for index, (piece, seconds) in enumerate(audio or [(b"", 0.0)]):
            if self.clock.now() >= self._cut_at:
                return
            for delta in text[index * share : (index + 1) * share]:
                await self.emit("ChatResponse", {"content": delta, **ids})
            if index == 0:
                sentence = "" if text else reply.text
                await self.emit("TTSSentenceStart", {"tts_type": reply.tts_type, "text": sentence, **ids})
            if piece:
                sent += seconds
                self._lengths[ids["reply_id"]] = math.ceil(1000 * sent)
                await self.send_audio(piece)
            await self.clock.sleep(seconds / self.timing.speed)

    def _remember(self, items: list[wire.Item]) -> list[wire.Item]:
        named = [item.model_copy(update={"item_id": self.new_id("item")}) for item in items]
        self._items.extend(named)
        return named

    def _find(self, item_id: str) -> wire.Item:
        for item in reversed(self._items):
            if item.item_id == item_id:
                return item
        raise Refused(f"there is no item {item_id!r}")

    def _edit(self, name: str, asked: list[wire.Item]) -> list[wire.Item]:
        if name == "ConversationCreate":
            return self._remember(asked)
        found, known = [self._find(item.item_id) for item in asked], list(self._items)
        if name == "ConversationUpdate":
            for item, new in zip(found, asked, strict=True):
                item.text = new.text
        elif name == "ConversationDelete":
            firsts = {known.index(item) - (item.role == "assistant") for item in found}
            found = [item for at, item in enumerate(known) if at - (item.role == "assistant") in firsts]
            for item in found:
                self._items.remove(item)
        return found if asked or name != "ConversationRetrieve" else known

    async def _truncate(self, cut: wire.Truncate) -> None:
        if not self.setup.dialog.extra.enable_conversation_truncate:
            raise Refused("ConversationTruncate needs enable_conversation_truncate")
        item, length = self._find(cut.item_id), self._lengths.get(cut.item_id, 0)
        if not length or cut.audio_end_ms > length:
            raise Refused(f"audio_end_ms is {cut.audio_end_ms}, and {cut.item_id} has {length} ms of audio")
        item.text = item.text[: len(item.text) * cut.audio_end_ms // length]
        await self.emit("ConversationTruncated")


class DialogueSimulator(SpeechSimulator[DialogueSession]):
    """Doubao Realtime Dialogue on loopback. A text query takes a turn of the script too."""

    path = "/api/v3/realtime/dialogue"
    resources = ("volc.speech.dialog",)
    app_header = "X-Api-App-ID"
    idle = 10

    @cached_property
    def dialogue(self) -> Callable[[str], deque[wire.Item]]:
        """The messages that are remembered under a dialog id."""
        return lru_cache(DIALOGUES)(lambda dialog_id: deque(maxlen=MEMORY))

    def names_app(self, headers: Headers) -> bool:
        return super().names_app(headers) and header(headers, "X-Api-App-Key") == APP_KEY

    def open(self, socket: ServerConnection) -> DialogueSession:
        return DialogueSession(self, socket)

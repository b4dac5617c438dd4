"""One call of the library: a stream of chunks in a device's place, driving a provider's conversation."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import AsyncIterable, Callable
from typing import TYPE_CHECKING, Any, ClassVar

from talkover.engines.base import Brief, Message
from talkover.engines.realtime.passing import Passing
from talkover.engines.realtime.player import Player
from talkover.errors import ProviderError, TalkoverError
from talkover.stream.chunk import Chunk, checked
from talkover.stream.media import AudioDecoder, is_audio
from talkover.stream.output import Outbox
from talkover.stream.scope import Scope

if TYPE_CHECKING:
    from talkover.engines.realtime.adapter import RealtimeAdapter

HISTORY = 40
"""Messages that a replacement session is given."""
_LOOK_S = 0.05
"""How often a call that waits for an answer looks at what no chunk tells it, such as a running tool."""


class RealtimeCall:
    """Continuous input: all audio goes up, and the provider finds the utterances. A `Listener`.

    A subclass gives the markers a meaning by overriding `begin`, `hear`, `end` and `finish`.
    """

    turns: ClassVar[bool] = False
    """The markers, and not the provider, end an utterance."""
    linger_s: ClassVar[float] = 1.5
    """After the last audio, how long the provider gets to notice speech in it."""

    def __init__(
        self, adapter: "RealtimeAdapter", outbox: Outbox, on_usage: Callable[[dict[str, Any]], None] | None
    ) -> None:
        self.adapter = adapter
        self.outbox = outbox
        self.scope = Scope()
        self.input_id: str | None = None
        """The latest input route."""
        self.due = False
        """Something was said, and its reply has not begun."""
        self.hearing: set[str] = set()
        """Transcript routes that are open."""
        self._history: deque[Message] = deque(maxlen=HISTORY)
        self._on_usage = on_usage
        self._passing = Passing(outbox)
        self._decoder: AudioDecoder | None = None
        self._decoding: tuple[str, str | None] | None = None
        self._heard = False
        self._errors = 0
        self._changed = asyncio.Event()
        self._active_at = 0.0
        """When the provider last showed life."""
        self._destinations: dict[str, tuple[str | None, Callable[[Chunk], None]]] = {}
        brief = Brief(secrets.token_hex(6), self._history, adapter.tools, turns=self.turns)
        self.conversation = adapter.open(self.scope, brief, self)
        self.conversation.on_change = self.on_change
        self.player = Player(
            self.scope, self.conversation, adapter, outbox, self._route, self._history.append
        )

    async def run(self, source: AsyncIterable[Chunk]) -> None:
        await self.scope.run(lambda: self._converse(source), self._goodbye)

    # The input

    def takes(self, chunk: Chunk) -> bool:
        """Whether a chunk is this adapter's. Any other passes through."""
        if chunk.role != "user" or chunk.label is not None:
            return False
        if isinstance(chunk.part, str):
            return self.adapter.reads_text
        return chunk.part is None or chunk.mime is None or is_audio(chunk.mime)

    async def begin(self, chunk: Chunk) -> None:
        """The BOS of a route or of its audio."""

    async def hear(self, chunk: Chunk, audio: bytes) -> None:
        if self.conversation.is_dialling:
            await self.ready()
        if (chunk.stream_id, chunk.mime) != self._decoding or self._decoder is None:
            await self.flush()
            self._decoder, self._decoding = AudioDecoder(chunk.mime), (chunk.stream_id, chunk.mime)
            self.input_id = chunk.stream_id
        await self.upload(await self._decoder.feed(audio))

    async def end(self, chunk: Chunk) -> None:
        """The EOS of a route or of its audio."""
        if self._decoding and self._decoding[0] == chunk.stream_id:
            await self.flush()

    async def ask(self, chunk: Chunk, text: str) -> None:
        await self.ready()
        self.input_id, self.due = chunk.stream_id, True
        self._history.append(Message("user", text))
        self.conversation.ask(text)

    async def finish(self) -> None:
        """The input is over. Return when nothing more is to come of it."""
        await self.flush()
        await self.sent()
        if self._heard and self.linger_s and not self.is_owed():
            await self.wait(self.is_owed, self.linger_s)
        await self.settle()

    async def upload(self, pcm: bytes) -> None:
        self._heard = True
        await self.scope.upload(pcm)

    async def flush(self, keep: bool = True) -> None:
        """End the audio stream that is being decoded."""
        decoder, self._decoder = self._decoder, None
        if decoder is not None and keep:
            await self.upload(decoder.decode(b"", last=True))

    # Waiting

    def is_owed(self) -> bool:
        return self.due or bool(self.hearing) or self.player.is_receiving or self.conversation.owes_reply

    async def ready(self) -> None:
        """Input stays unread while there is no session to take it."""
        while self.conversation.is_dialling:
            self._changed.clear()
            await self._changed.wait()

    async def sent(self) -> None:
        """Until the audio so far has gone, or there is no session for it to go to."""
        drained = self.scope.drained()
        drained.add_done_callback(lambda _: self._changed.set())
        while not drained.done() and self.conversation.is_up:
            self._changed.clear()
            await self._changed.wait()

    async def settle(self) -> None:
        """Until the provider has sent all that it owes."""
        if not await self.wait(lambda: not self.is_owed(), self.adapter.patience_s):
            self.due = False
            message = f"the provider gave no answer within {self.adapter.patience_s:g} s"
            self.on_silence(ProviderError(message, log_id=self.conversation.link.log_id, retryable=True))

    async def wait(self, condition: Callable[[], bool], silence_s: float) -> bool:
        """False if the provider is silent for `silence_s` first. Time spent in a tool does not count."""
        self._active_at = time.monotonic()
        while not condition():
            if self.conversation.awaits_tools:
                self._active_at = time.monotonic()
            if (left := self._active_at + silence_s - time.monotonic()) <= 0:
                return False
            if self.conversation.owes_reply and not self.player.is_receiving:
                left = min(left, _LOOK_S)
            self._changed.clear()
            timer = asyncio.get_running_loop().call_later(left, self._changed.set)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        return True

    # The conversation's output

    def destination(self) -> Callable[[Chunk], None]:
        """Where all of a route that begins now goes."""
        return self.player.publish

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.label == "assistant":
            self.due &= not chunk.bos
            return self.player.take(chunk)
        if chunk.bos:
            self.hearing.add(chunk.stream_id)
            self.due = True
        if chunk.eos:
            self.hearing.discard(chunk.stream_id)
            if chunk.error or not chunk.part:
                self.due = False
            else:
                self._history.append(Message("user", str(chunk.part)))
        return self._route(chunk)

    def on_usage(self, usage: dict[str, Any]) -> None:
        if self._on_usage:
            self._on_usage(usage)

    def on_error(self, error: TalkoverError) -> None:
        self._errors += 1
        self.report(f"{self.conversation.brief.call_id}:error:{self._errors}", error)

    def on_silence(self, error: ProviderError) -> None:
        self.on_error(error)

    def on_closed(self, error: TalkoverError | None) -> None:
        if error is not None:
            self.scope.crash(error)

    def on_change(self, loss: ProviderError | None) -> None:
        self.due &= loss is None
        self._active_at = time.monotonic()
        self._changed.set()

    def report(self, stream_id: str, error: TalkoverError) -> None:
        """A failure that the call survives, as a route that has only an EOS."""
        chunk = Chunk(stream_id, "model", "assistant", eos=True, error=str(error), input_id=self.input_id)
        if isinstance(error, ProviderError):
            chunk.error_code, chunk.retryable = error.code, error.retryable
        self.outbox.put(chunk)

    def _route(self, chunk: Chunk) -> None:
        if (known := self._destinations.get(chunk.stream_id)) is None:
            known = self._destinations[chunk.stream_id] = (self.input_id, self.destination())
        if chunk.eos and (chunk.part is None or chunk.label != "assistant"):
            del self._destinations[chunk.stream_id]
        chunk.input_id, destination = known
        destination(chunk)
        self._active_at = time.monotonic()
        if chunk.bos or chunk.eos:
            self._changed.set()

    async def _goodbye(self) -> None:
        if self.conversation.is_up:
            await self.conversation.aclose()

    async def _take(self, chunk: Chunk) -> None:
        if not self.takes(chunk):
            self._passing.forward(chunk)
        elif isinstance(part := chunk.part, str):
            if part.strip():
                await self.ask(chunk, part)
        else:
            if part is None:
                self._passing.mark(chunk)
            if chunk.bos:
                await self.begin(chunk)
            if part:
                await self.hear(chunk, part)
            if chunk.eos:
                await self.end(chunk)

    async def _converse(self, source: AsyncIterable[Chunk]) -> None:
        scope, conversation = self.scope, self.conversation
        starting = scope.spawn(conversation.start())
        await asyncio.sleep(0)  # it begins before any input is read
        route = mime = None
        async for chunk in source:
            # A live microphone's next chunk has nothing to decode, and seldom anything to wait for.
            if (
                type(chunk) is Chunk
                and chunk.stream_id == route
                and chunk.mime == mime
                and chunk.role == "user"
                and type(pcm := chunk.part) is bytes
                and not (chunk.label or chunk.bos or chunk.eos or len(pcm) % 2 or conversation.is_dialling)
            ):
                if not scope.offer(pcm):
                    await scope.upload(pcm)
                continue
            await self._take(checked(chunk))
            is_live = not self.turns and self._decoder and self._decoder.unchanged
            route, mime = self._decoding if is_live and self._decoding else (None, None)
        await self.finish()
        starting.cancel()
        self.player.close()
        await self.conversation.aclose()

"""An engine that is also a transformer. The library runs the very conversation that the gateway does."""

from abc import abstractmethod
from collections.abc import AsyncIterable, Callable
from typing import Any

from talkover.engines.base import Brief, Engine, Listener, NoTools, Tools
from talkover.engines.realtime.conversation import RealtimeConversation
from talkover.engines.realtime.library import RealtimeCall
from talkover.stream.chunk import Chunk, pcm_mime
from talkover.stream.line import Line
from talkover.stream.media import AudioEncoder
from talkover.stream.output import Outbox, Output


class RealtimeAdapter(Engine):
    """`output` is the MIME type of the library's speech: PCM at any rate, `audio/opus` or `audio/ogg`."""

    def __init__(self, rate: int, patience_ms: int, output: str | None, tools: Tools | None = None) -> None:
        self.rate = rate
        """Of the provider's speech, in Hz."""
        self.patience_s = patience_ms / 1000
        """How long a call that waits for an answer lets the provider be silent."""
        self.output = str(AudioEncoder(output or pcm_mime(rate), rate).type)
        self.tools = tools or NoTools()

    @abstractmethod
    def open(self, line: Line, brief: Brief, listener: Listener) -> RealtimeConversation: ...

    def call(self) -> type[RealtimeCall]:
        """What drives a conversation from a stream of chunks."""
        return RealtimeCall

    def transform(
        self, source: AsyncIterable[Chunk], *, on_usage: Callable[[dict[str, Any]], None] | None = None
    ) -> Output:
        """Begin one call, with its own session. `on_usage` gets what the provider bills.

        It ends when `source` has ended and what is owed has come. Cancelling or closing ends it at once.
        """

        async def work(outbox: Outbox) -> None:
            await self.start()
            await self.call()(self, outbox, on_usage).run(source)

        return Output(work)

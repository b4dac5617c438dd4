"""Doubao AST: speech in; its transcript, its translation and that as speech out."""

from typing import Self

from talkover.engines.base import Brief, Listener
from talkover.engines.doubao.ast import wire
from talkover.engines.doubao.ast.calls import PushToTalk, Realtime
from talkover.engines.doubao.ast.config import AstConfig, AstTable
from talkover.engines.doubao.ast.conversation import AstConversation, CaptionedConversation
from talkover.engines.doubao.client import Doubao
from talkover.engines.realtime.adapter import RealtimeAdapter
from talkover.engines.realtime.library import RealtimeCall
from talkover.stream.line import Line

__all__ = ["Ast", "AstConfig"]


class Ast(RealtimeAdapter):
    """It translates and does nothing else: speech never interrupts it, and it takes no text."""

    def __init__(self, client: Doubao, config: AstConfig | None = None, *, output: str | None = None) -> None:
        self._client = client
        self.config = config or AstConfig()
        super().__init__(wire.RATE, self.config.response_timeout_ms, output)

    @classmethod
    def from_table(cls, table: AstTable) -> Self:
        return cls(table, AstConfig(**table.model_dump(exclude=set(Doubao.model_fields))))

    async def start(self) -> None:
        self._client.check("ast")

    def call(self) -> type[RealtimeCall]:
        return PushToTalk if self.config.mode == "push_to_talk" else Realtime

    def open(self, line: Line, brief: Brief, listener: Listener) -> AstConversation:
        kind = AstConversation if isinstance(listener, RealtimeCall) else CaptionedConversation
        return kind(line, brief, listener, self._client, self.config)

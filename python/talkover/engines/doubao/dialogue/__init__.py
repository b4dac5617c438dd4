"""Doubao Realtime Dialogue: speech or text in; transcript, reply text and reply speech out."""

from typing import Self

from talkover.engines.base import Brief, Listener
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.dialogue import wire
from talkover.engines.doubao.dialogue.calls import CALLS
from talkover.engines.doubao.dialogue.config import DialogueConfig, DialogueTable
from talkover.engines.doubao.dialogue.conversation import DialogueConversation
from talkover.engines.realtime.adapter import RealtimeAdapter
from talkover.engines.realtime.library import RealtimeCall
from talkover.stream.line import Line

__all__ = ["Dialogue", "DialogueConfig"]


class Dialogue(RealtimeAdapter):
    """It has no tools. In the library it reconnects for as long as the call lasts."""

    reads_text = True

    def __init__(
        self, client: Doubao, config: DialogueConfig | None = None, *, output: str | None = None
    ) -> None:
        self._client = client
        self._config = config or DialogueConfig()
        self.instructions = self._config.instructions
        super().__init__(wire.RATE, self._config.response_timeout_ms, output)

    @classmethod
    def from_table(cls, table: DialogueTable) -> Self:
        return cls(table, DialogueConfig(**table.model_dump(exclude=set(Doubao.model_fields))))

    async def start(self) -> None:
        self._client.check("dialogue")

    def call(self) -> type[RealtimeCall]:
        return CALLS[self._config.mode]

    def open(self, line: Line, brief: Brief, listener: Listener) -> DialogueConversation:
        alone = isinstance(listener, RealtimeCall)
        return DialogueConversation(line, brief, listener, self._client, self._config, alone)

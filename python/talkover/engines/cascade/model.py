"""The language model stage, on any OpenAI-compatible server."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, replace

import orjson

from talkover.engines.base import Brief
from talkover.engines.cascade.flow import route_id
from talkover.engines.openai.chat import Chat, ChatMessage
from talkover.engines.openai.prompt import compose
from talkover.stream.chunk import TEXT, Chunk
from talkover.stream.routes import is_script, sort


@dataclass(frozen=True, slots=True)
class ChatModel:
    """Answers each text chunk and final transcript, in one route or one for each round of tool calls."""

    chat: Chat
    instructions: str | None = None
    """Used unless the call has its own."""
    history_chars: int = 8000
    """The model gets the latest whole rounds that fit in this."""
    calls_tools: bool = True
    sees: bool = False
    brief: Brief | None = None

    def briefed(self, brief: Brief) -> "ChatModel":
        return replace(self, brief=brief, instructions=brief.instructions or self.instructions)

    async def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        tools = self.brief.tools if self.brief and self.calls_tools else None
        async for question, own in sort(source, lambda chunk: is_script(chunk) or _is_transcript(chunk)):
            if not own:
                yield question
                continue
            if _is_transcript(question) and (question.error or not question.eos):
                continue
            if not question.part or not isinstance(question.part, str):
                continue
            route, gap = None, ""
            async with aclosing(self.chat.answer(self._messages(question.part), tools)) as events:
                async for event in events:
                    if isinstance(event, str):
                        if route is None:
                            route, event = route_id(), gap + event
                            yield Chunk(route, "model", "assistant", bos=True)
                        yield Chunk(route, "model", "assistant", event, TEXT)
                    elif route:  # "Let me look." is spoken while the tool runs
                        yield Chunk(route, "model", "assistant", eos=True)
                        route, gap = None, " "
            if route:
                yield Chunk(route, "model", "assistant", eos=True)

    def _messages(self, question: str) -> list[ChatMessage]:
        history = self.brief.history if self.brief else ()
        jpeg = self.brief.image() if self.brief and self.sees else None
        if jpeg and self.brief and (note := self.brief.image_note):
            question += f"\n(The camera says of this picture's size: {orjson.dumps(note).decode()})"
        return compose(self.instructions, history, self.history_chars, question, jpeg)


def _is_transcript(chunk: Chunk) -> bool:
    return chunk.label == "transcript" and isinstance(chunk.part, str)

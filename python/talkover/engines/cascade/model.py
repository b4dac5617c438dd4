"""The language model stage, on any OpenAI-compatible server."""

from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from talkover.engines.base import Brief, Message
from talkover.engines.cascade.flow import route_id
from talkover.engines.openai.chat import Chat, ChatMessage
from talkover.stream.chunk import TEXT, Chunk


@dataclass(frozen=True, slots=True)
class ChatModel:
    """Answers each text chunk. The answer is one route, or one for each round of tool calls."""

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
        async for question in source:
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
        history = _latest(self.brief.history if self.brief else (), self.history_chars)
        messages = [{"role": "system", "content": self.instructions}] if self.instructions else []
        for message in (*history, Message("user", question)):
            role = "user" if message.role == "user" else "assistant"
            if messages and messages[-1]["role"] == role:  # many chat templates insist that roles alternate
                messages[-1]["content"] += " " + message.text
            else:
                messages.append({"role": role, "content": message.text})
        if self.sees and self.brief and (jpeg := self.brief.image()):
            parts = [
                {"type": "text", "text": messages.pop()["content"]},
                {
                    "type": "image_url",
                    "image_url": {"url": "data:image/jpeg;base64," + b64encode(jpeg).decode()},
                },
            ]
            return [*messages, {"role": "user", "content": parts}]
        return messages


def _latest(history: Sequence[Message], chars: int) -> list[Message]:
    kept = []
    for message in reversed(history):
        chars -= len(message.text)
        if chars < 0:
            break
        if message.text.strip():
            kept.append(message)
    while kept and kept[-1].role != "user":
        kept.pop()
    return kept[::-1]

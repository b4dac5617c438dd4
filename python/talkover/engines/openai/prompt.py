"""The messages that put a question to a chat model."""

from base64 import b64encode
from collections.abc import Sequence

from talkover.engines.base import Message
from talkover.engines.openai.chat import ChatMessage


def compose(
    instructions: str | None, history: Sequence[Message], chars: int, question: str, jpeg: bytes | None
) -> list[ChatMessage]:
    """Of `history`, the model gets the latest whole rounds that fit in `chars`."""
    messages: list[ChatMessage] = [{"role": "system", "content": instructions}] if instructions else []
    for message in (*_latest(history, chars), Message("user", question)):
        role = "user" if message.role == "user" else "assistant"
        if messages and messages[-1]["role"] == role:  # many chat templates insist that roles alternate
            messages[-1]["content"] += " " + message.text
        else:
            messages.append({"role": role, "content": message.text})
    if jpeg:
        messages[-1]["content"] = [
            {"type": "text", "text": messages[-1]["content"]},
            {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + b64encode(jpeg).decode()}},
        ]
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

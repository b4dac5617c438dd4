"""An asyncio client for the device protocol, over TCP or WebSocket.

async with connect("tcp://127.0.0.1:8007", token, mode="manual") as call:
    await call.send_text("What is the capital of France?")
    async for event in call:
        match event:
            case Text(text):
                print(text)
            case End():
                break
"""

from talkover.client.call import Call, connect
from talkover.client.connection import Connection, Frame, dial
from talkover.client.events import (
    Audio,
    Delegation,
    Emoji,
    End,
    Event,
    Failure,
    Listen,
    Notice,
    Picture,
    Prompt,
    Text,
    ToolCall,
)

__all__ = [
    "Audio",
    "Call",
    "Connection",
    "Delegation",
    "Emoji",
    "End",
    "Event",
    "Failure",
    "Frame",
    "Listen",
    "Notice",
    "Picture",
    "Prompt",
    "Text",
    "ToolCall",
    "connect",
    "dial",
]

"""The device protocol's frames: the codec, and the ids and strings that both ends must agree on.

>>> FrameParser().feed(encode_frame(FrameType.STATUS, CONNECTION_TASK, 0, PING))
[(5, b'00000000', 0, b'##PING')]
"""

from enum import IntEnum
from typing import Final, Literal, TypeAlias

from talkover._core import FrameParser as FrameParser
from talkover._core import encode_frame as encode_frame
from talkover._core import encode_image as encode_image

Codec: TypeAlias = Literal["pcm", "opus"]
Mode: TypeAlias = Literal["manual", "vad", "auto", "duplex"]


class FrameType(IntEnum):
    AUTH = 1
    AUDIO = 2
    END = 3
    TEXT = 4
    STATUS = 5
    MCP = 6
    SPEAK = 7
    LISTEN = 8
    EMOJI = 9
    IMAGE = 10


# Task ids with a fixed meaning.
CONNECTION_TASK: Final = b"00000000"
DUPLEX_TASK: Final = b"duplex00"
TOOLS_TASK: Final = b"mcp00001"

# Whole STATUS payloads.
PING: Final = "##PING"
PONG: Final = "##INFO:PONG"
DISCONNECT: Final = "##DISCONNECT"
DISCONNECTING: Final = "##INFO:DISCONNECT 3 seconds"
LISTENING: Final = "##INFO:开始监听"
LISTEN_IGNORED: Final = "##INFO:LISTEN start ignored in duplex mode"
SPEAK_REFUSED: Final = "##ERROR:duplex 模式暂不支持 SPEAK"

# STATUS prefixes. The first comma of AUTHENTICATED is full-width, and clients depend on it.
INFO: Final = "##INFO:"
ERROR: Final = "##ERROR:"
AUTHENTICATED: Final = "##INFO:认证成功，NPCID: "
PROMPT: Final = "##INFO:prompt:"
DELEGATION_START: Final = "##INFO:delegation:start:"
DELEGATION_END: Final = "##INFO:delegation:end:"
TOOLS_REGISTERED: Final = "##INFO:MCP registered "


def authenticated(npcid: str, mode: str) -> str:
    """The STATUS that accepts an AUTH."""
    return f"{AUTHENTICATED}{npcid}, 模式: {mode}"

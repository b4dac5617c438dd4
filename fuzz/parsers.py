"""The Python parsers that need no call. Each may refuse its input with our own error, and nothing else."""

from contextlib import suppress
from random import Random

from fuzz.mutation import mutate, mutate_json, mutate_value
from talkover.agent.schema import check
from talkover.engines.doubao.envelope import ERROR, SESSION_FINISHED, Frame
from talkover.engines.openai.chat import _Completion, _StreamError
from talkover.errors import InputError, ToolError
from talkover.fronts.device.auth import parse_auth
from talkover.server.auth import Keys
from talkover.stream.media import audio_type, is_audio, is_text
from talkover.stream.text import MAX_PIECE, Sentences, Speakable

_KEYS = Keys("key", "s" * 64, 3600)
_AUTH = [
    f"{_KEYS.issue('npc')}##mode:duplex##format:opus##lang:en##voiceid:v##emoji_mode:dimi".encode(),
    b"W1tb" * 999 + b".e30.e30",  # its header is "[[[..."
]
_MIME = [b'audio/L16; rate=24000; channels="2"', b"audio/pcm;rate*0*=utf-8''16;rate*1=000", b"text/plain"]
_TEXT = [
    "Dr. A said “hi.” 1. **Bold**, [a](b)! 你好。\n- `x` 3.14…\n```c\ncode\n``` <b>".encode(),
    b"word " * 50,
]
SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"type": ["integer", "null"], "minimum": 1, "enum": [1, [2], {"b": 3}]},
        "b": {"items": {"$ref": "#/$defs/c"}, "maxItems": 2},
    },
    "$defs": {"c": {"anyOf": [{"const": "x", "minLength": 1}, {"allOf": [{"$ref": "#"}]}]}},
    "required": ["a"],
    "additionalProperties": False,
}
_CALL = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
_CHUNK = {"choices": [{"delta": {"content": "Hi", "tool_calls": [_CALL]}, "finish_reason": "stop"}]}


def auth(random: Random) -> None:
    with suppress(InputError):
        assert _KEYS.verify(parse_auth(mutate(random, _AUTH)).token) == "npc"


def mime(random: Random) -> None:
    text = mutate(random, _MIME).decode(errors="replace")
    with suppress(InputError):
        assert not (is_audio(text) and is_text(text))
        assert audio_type(str(kind := audio_type(text))) == kind


def sentences(random: Random) -> None:
    text = mutate(random, _TEXT).decode(errors="replace")[:1000]

    def cut(size: int) -> list[str]:
        cutter = Sentences(first_clause=len(text) % 2 == 0)
        pieces = [piece for at in range(0, len(text), size) for piece in cutter.feed(text[at : at + size])]
        return [*pieces, cutter.flush()]

    pieces, speakable = cut(random.randint(1, 20)), Speakable()
    assert "".join(pieces) == text
    assert pieces == cut(1000)
    assert all(len(speakable.clean(piece)) <= len(piece) <= MAX_PIECE for piece in pieces)


def schema(random: Random) -> None:
    with suppress(ToolError):
        check(mutate_value(random, [SCHEMA]), mutate_value(random, [{"a": 1, "b": ["x", {"a": 1}]}]))


def chat(random: Random) -> None:
    completion = _Completion()
    with suppress(_StreamError):
        completion.feed(b"data: " + mutate_json(random, [_CHUNK]) + b"\n")
        for call in completion.calls.values():
            assert {type(call.id), type(call.name), type(call.arguments)} == {str}


def failures(random: Random) -> None:
    payload = mutate_json(random, [{"status_code": 45000001, "error": "bad", "message": "worse"}])
    Frame(9, payload, SESSION_FINISHED).error("log")
    assert Frame(ERROR, payload).error("log") is not None


TARGETS = (auth, mime, sentences, schema, chat, failures)

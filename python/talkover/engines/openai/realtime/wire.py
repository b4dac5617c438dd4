"""The service's messages: those we write, and what the shards and we must know of its own."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import orjson

from talkover._core import Dialect
from talkover.engines.base import Brief, ToolSpec
from talkover.engines.openai.realtime.config import OpenAIRealtimeConfig
from talkover.errors import ProviderError

RATE = 24_000
LOG_ID_HEADER = "x-request-id"
TRANSCRIPT = "conversation.item.input_audio_transcription."

COMMIT = b'{"type":"input_audio_buffer.commit"}'
CLEAR = b'{"type":"input_audio_buffer.clear"}'
RESPOND = b'{"type":"response.create","event_id":"respond"}'

_PASSING_CODES = ("session_expired", "rate_limit_exceeded")
_RECITE = "Read the user's message aloud, word for word. Do not answer it, and add nothing."


def dialect(config: OpenAIRealtimeConfig, turns: bool) -> Dialect:
    """With `turns` a reply ends only with its response, when it is known whether a tool call follows."""
    kinds = [
        ("response.content_part.added", "start"),
        ("input_audio_buffer.speech_started", "interrupt"),
        ("input_audio_buffer.committed", "turn"),
    ]
    for audio in ("response.output_audio", "response.audio"):  # compatible services use the beta's names
        kinds += [(f"{audio}_transcript.delta", "text"), (f"{audio}_transcript.done", "text-end")]
        kinds += [(f"{audio}.delta", "audio")] + [(f"{audio}.done", "end")] * (not turns)
    return Dialect(
        kinds=kinds,
        audio_key="delta",
        reply_key="response_id",
        rate=RATE,
        uplink_rate=RATE,
        packet_ms=200,
        paced=False,
        fills=not turns,
        append=(b'{"type":"input_audio_buffer.append","audio":"', b'"}'),
        stall_ms=config.response_timeout_ms,
    )


def session(config: OpenAIRealtimeConfig, brief: Brief, tools: Sequence[ToolSpec]) -> bytes:
    pcm = {"type": "audio/pcm", "rate": RATE}
    detection: dict[str, Any] = {
        "type": config.turn_detection,
        "create_response": brief.answers,
        "interrupt_response": True,
    }
    if config.silence_duration_ms and config.turn_detection == "server_vad":
        detection["silence_duration_ms"] = config.silence_duration_ms
    heard = {
        "format": pcm,
        "transcription": {"model": config.transcription_model},
        "turn_detection": None if brief.turns else detection,
    }
    body = {
        "type": "realtime",
        "instructions": brief.instructions or config.instructions,
        "output_modalities": ["audio"],
        "audio": {"input": heard, "output": {"format": pcm, "voice": brief.voice or config.voice}},
        "tools": [{"type": "function", **asdict(tool)} for tool in tools],
    }
    return orjson.dumps({"type": "session.update", "session": body})


def message(role: str, text: str) -> bytes:
    return _create(_message(role, text))


def tool_result(call_id: str, output: str) -> bytes:
    return _create({"type": "function_call_output", "call_id": call_id, "output": output})


def recite(text: str) -> bytes:
    """A response outside the conversation. The model is asked for the exact words, and may not give them."""
    response = {
        "conversation": "none",
        "instructions": _RECITE,
        "input": [_message("user", text)],
        "tools": [],
    }
    return orjson.dumps({"type": "response.create", "event_id": "respond", "response": response})


def cancel(response_id: str) -> bytes:
    return orjson.dumps({"type": "response.cancel", "event_id": "harmless", "response_id": response_id})


def truncate(item_id: str, heard_ms: int) -> bytes:
    cut = {"item_id": item_id, "content_index": 0, "audio_end_ms": heard_ms}
    return orjson.dumps({"type": "conversation.item.truncate", "event_id": "harmless", **cut})


def error(details: dict[str, Any], log_id: str | None) -> ProviderError:
    code = str(details.get("code") or details.get("type") or "") or None
    retryable = details.get("type") == "server_error" or code in _PASSING_CODES
    text = f"OpenAI: {str(details.get('message') or 'no message')[:500]}"
    return ProviderError(text, code=code, log_id=log_id, retryable=retryable)


def _message(role: str, text: str) -> dict[str, Any]:
    kind, role = ("input_text", "user") if role == "user" else ("output_text", "assistant")
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def _create(item: dict[str, Any]) -> bytes:
    return orjson.dumps({"type": "conversation.item.create", "item": item})

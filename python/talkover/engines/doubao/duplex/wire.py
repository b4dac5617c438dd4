"""The service's messages: those we write, and what the shards and we must know of its own."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

import orjson

from talkover._core import Dialect
from talkover.engines.base import Brief, Message, ToolSpec
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.errors import failure
from talkover.engines.doubao.history import dialog_context
from talkover.errors import ProviderError

TRANSCRIPT = "conversation.item.input_audio_transcription."
LOG_ID_HEADER = "x-tt-logid"
OUTPUT_RATE = 24_000
IDLE_CODE = "45000003"
"""The service ends a session that had no turn for ten minutes."""

COMMIT = b'{"type":"input_audio_buffer.commit"}'
CANCEL = b'{"type":"response.cancel"}'
CLOSE = b'{"type":"session.close"}'


def dialect(config: DuplexConfig) -> Dialect:
    return Dialect(
        kinds=[
            ("response.output_audio.delta", "audio"),
            ("response.output_text.delta", "text"),
            ("response.output_text.done", "text-end"),
            ("response.output_audio.started", "start"),
            ("response.output_audio.done", "end"),
            (TRANSCRIPT + "started", "interrupt"),
            (TRANSCRIPT + "completed", "turn"),
            (TRANSCRIPT + "failed", "turn"),
        ],
        audio_key="delta",
        reply_key="response_id",
        question_key="question_id",
        utterance_key="item_id",
        rate=OUTPUT_RATE,
        append=(b'{"type":"input_audio_buffer.append","audio":"', b'"}'),
        cancel=CANCEL,
        cancel_on_speech=config.cancel_on_barge_in,
        stall_ms=config.response_timeout_ms,
    )


def session(
    kind: str, config: DuplexConfig, brief: Brief, tools: Sequence[ToolSpec], history: Iterable[Message] = ()
) -> bytes:
    """`session.create` or `session.update`. Both carry the whole configuration."""
    dialog = {}
    if context := dialog_context(history):
        dialog["dialog_context"] = context
    instructions = brief.instructions or config.instructions
    if brief.language:
        instructions += f"\nThe user's device asks for the language {orjson.dumps(brief.language).decode()}."
    output = {"format": {"type": "pcm_s16le", "rate": OUTPUT_RATE}, "voice": brief.voice or config.speaker}
    turns = {
        "end_smooth_window_ms": config.end_smooth_window_ms,
        "enable_custom_vad": config.enable_custom_vad,
    }
    body = {
        "model": config.model,
        "instructions": instructions,
        "audio": {"input": {"format": {"type": "pcm", "rate": 16_000}}, "output": output},
        "tools": [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            for tool in tools
        ],
    }
    return orjson.dumps(
        {"type": kind, "session": body, "extension": {"asr": {"extra": turns}, "tts": {}, "dialog": dialog}}
    )


def speech(text: str) -> bytes:
    return orjson.dumps({"type": "speech_text_buffer.commit", "speech_id": uuid4().hex, "text": text})


def tool_results(results: Iterable[tuple[str, str]]) -> bytes:
    items = [
        {"call_id": call_id, "role": "tool", "content": [{"type": "input_text", "text": text}]}
        for call_id, text in results
    ]
    return orjson.dumps({"type": "conversation.item.create", "items": items})


def item_update(item_id: str, text: str) -> bytes:
    item = {"id": item_id, "content": [{"type": "input_text", "text": text}]}
    return orjson.dumps({"type": "conversation.item.update", "items": [item]})


def item_retrieve(item_id: str) -> bytes:
    return orjson.dumps({"type": "conversation.item.retrieve", "items": [{"id": item_id}]})


def string(event: dict[str, Any], key: str) -> str:
    """A member that should be text, or "" if it is absent or anything else."""
    value = event.get(key)
    return value if isinstance(value, str) else ""


def error(event: dict[str, Any], log_id: str | None) -> ProviderError:
    """The error in an `error` or transcript `failed` event."""
    details = event["error"] if isinstance(event.get("error"), dict) else event
    message = string(details, "message") or string(event, "message") or "no message"
    code = str(details.get("code") or event.get("status_code") or "")
    return failure(code, message, log_id)

"""The service's events: their numbers, what the shards must know of them, and the opening of a session."""

from collections.abc import Iterable
from typing import Any

from talkover._core import Dialect
from talkover.engines.base import Brief, Message
from talkover.engines.doubao import envelope
from talkover.engines.doubao.dialogue.config import DialogueConfig
from talkover.engines.doubao.history import dialog_context

RESOURCE = "volc.speech.dialog"
RATE = 24_000
IDLE_CODE = "45000003"
"""The service ends a session that had no turn for ten minutes."""

SAY_HELLO, END_ASR, TEXT_QUERY, INTERRUPT = 300, 400, 501, 515
TTS_ENDED, ASR_INFO, ASR_RESPONSE, ASR_ENDED, CHAT_RESPONSE, CHAT_ENDED = 359, 450, 451, 459, 550, 559

_ROLE_PLAY_MODEL = "2.2.0.0"
_KINDS = {
    envelope.SPEECH: "audio",
    CHAT_RESPONSE: "text",
    CHAT_ENDED: "text-end",
    envelope.SENTENCE_START: "start",
    TTS_ENDED: "end",
    ASR_INFO: "interrupt-once",
    ASR_ENDED: "turn",
}


def dialect(config: DialogueConfig, session_id: str) -> Dialect:
    """No zeros fill a pause, because none of the modes used needs them."""
    return Dialect(
        framing="envelope",
        kinds=[(str(event), kind) for event, kind in _KINDS.items()],
        reply_key="reply_id",
        question_key="question_id",
        rate=RATE,
        packet_ms=config.packet_ms,
        paced=config.paced,
        fills=False,
        append=(envelope.audio_head(session_id), b""),
        stall_ms=config.response_timeout_ms,
    )


def session(
    config: DialogueConfig, brief: Brief, input_mod: str, dialog_id: str, history: Iterable[Message]
) -> dict[str, Any]:
    dialog: dict[str, Any] = {
        "dialog_id": dialog_id,
        "extra": {"model": config.model, "input_mod": input_mod},
    }
    instructions = brief.instructions or config.instructions
    if config.model == _ROLE_PLAY_MODEL:
        dialog["character_manifest"] = instructions
    else:
        persona = {"system_role": instructions, **config.model_dump(include={"bot_name", "speaking_style"})}
        dialog |= {key: text for key, text in persona.items() if text}
    if context := dialog_context(history):
        dialog["dialog_context"] = context
    turns = {"end_smooth_window_ms": config.end_smooth_window_ms, "enable_custom_vad": True}
    audio = {"format": "pcm_s16le", "sample_rate": RATE, "channel": 1, "speech_rate": config.speech_rate}
    return {
        "asr": {"extra": turns if config.end_smooth_window_ms else {}},
        "tts": {"speaker": brief.voice or config.speaker, "audio_config": audio, "extra": {}},
        "dialog": dialog,
    }


def hypothesis(body: dict[str, Any]) -> str:
    match body:
        case {"results": [{"text": str(text)}, *_]} | {
            "results": [{"alternatives": [{"text": str(text)}, *_]}]
        }:
            return text
    return ""

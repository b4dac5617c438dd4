"""The AUTH frame's payload."""

from dataclasses import dataclass

from talkover.errors import InputError
from talkover.session import Wishes

_CHOICES = {
    "mode": ("manual", "vad", "auto", "duplex"),
    "format": ("pcm", "opus"),
    "input_audio_format": ("pcm", "opus"),
    "emoji_mode": ("false", "true", "dimi", "dimi2", "jfb"),
}
"""The first of each is its default."""
_MAX_TEXT = 128
"""Characters in a free-text value, which may reach a model."""


@dataclass(frozen=True, slots=True)
class Auth:
    token: str
    mode: str
    opus_down: bool
    opus_up: bool
    emoji_mode: str
    wishes: Wishes


def parse_auth(payload: bytes) -> Auth:
    """Raises `InputError` with what to tell the device. Unknown keys are ignored."""
    token, *pairs = payload.decode(errors="replace").split("##")
    values = {key.strip(): value.strip() for key, _, value in (pair.partition(":") for pair in pairs)}
    for key, choices in _CHOICES.items():
        values[key] = values.get(key, "").lower() or choices[0]
        if values[key] not in choices:
            raise InputError(f"bad parameter {key}")
    for key in ("voiceid", "lang", "resolution"):
        if len(values.get(key, "")) > _MAX_TEXT:
            raise InputError(f"bad parameter {key}")
    if values.get("session_type", "").lower() == "meeting":
        raise InputError("bad parameter session_type: meeting sessions are not supported")
    language = values.get("lang", "")
    wishes = Wishes(
        voice=values.get("voiceid") or None,
        language=None if language.lower() in ("", "default", "auto") else language,
        image_note=values.get("resolution") or None,
    )
    opus_down, opus_up = values["format"] == "opus", values["input_audio_format"] == "opus"
    return Auth(token.strip(), values["mode"], opus_down, opus_up, values["emoji_mode"], wishes)

"""The payloads that the Dialogue service takes."""

from typing import Annotated, Any, Literal

from pydantic import Field, Json

from talkover.testing.options import Failure
from talkover.testing.session import Event
from talkover.testing.speech.service import Refused, Shape, SpeechQuirks, check

GENERAL, ROLE_PLAY = "1.2.1.1", "2.2.0.0"
OLD_MODELS = {"": GENERAL, "O": GENERAL, "SC": ROLE_PLAY}
ENGLISH_VOICES = ("en_male_tim_uranus_bigtts", "en_female_dacey_uranus_bigtts")

Rate = Annotated[int, Field(ge=-50, le=100)]


class AudioInfo(Shape):
    format: Literal["pcm", "speech_opus"] = "pcm"
    sample_rate: Literal[16_000] = 16_000
    channel: Literal[1] = 1


class AsrExtra(Shape):
    end_smooth_window_ms: int = Field(default=0, ge=500, le=50_000)
    enable_custom_vad: bool = False
    enable_asr_twopass: bool = False
    context: dict[str, Any] = Field(default={})


class Asr(Shape):
    audio_info: AudioInfo = AudioInfo()
    extra: AsrExtra = AsrExtra()


class AudioConfig(Shape):
    format: Literal["ogg_opus", "pcm", "pcm_s16le"] = "ogg_opus"
    sample_rate: Literal[24_000] = 24_000
    channel: Literal[1] = 1
    speech_rate: Rate = 0
    loudness_rate: Rate = 0


class Tts(Shape):
    speaker: str = ""
    audio_config: AudioConfig = AudioConfig()
    extra: dict[str, Any] = Field(default={})


class Item(Shape):
    item_id: str = ""
    role: Literal["user", "assistant"] = "user"
    text: str = ""
    timestamp: int = 0


class DialogExtra(Shape):
    model: str = ""
    input_mod: Literal["keep_alive", "push_to_talk", "text", "audio_file"] | None = None
    strict_audit: bool = True
    audit_response: str = ""
    enable_conversation_truncate: bool = False
    enable_user_query_exit: bool = False
    enable_music: bool = False
    enable_volc_websearch: bool = False
    volc_websearch_type: str = ""
    volc_websearch_api_key: str = ""
    volc_websearch_no_result_message: str = ""


class Dialog(Shape):
    dialog_id: str = ""
    bot_name: str = Field(default="", max_length=20)
    system_role: str = ""
    speaking_style: str = ""
    character_manifest: str = ""
    dialog_context: list[Item] = Field(default=[])
    extra: DialogExtra = DialogExtra()


class Setup(Shape):
    """StartSession and UpdateConfig."""

    asr: Asr = Asr()
    tts: Tts = Tts()
    dialog: Dialog = Dialog()


class Content(Shape):
    content: str = Field(min_length=1)


class SpeechText(Shape):
    start: bool
    content: str = ""
    end: bool


class Rag(Shape):
    external_rag: Json[list[dict[str, str]]]


class Items(Shape):
    items: list[Item] = Field(default=[])


class Truncate(Shape):
    item_id: str
    audio_end_ms: int = Field(ge=0)


def read_setup(body: Event, quirks: SpeechQuirks) -> Setup:
    """Check a StartSession, with the rules that span its fields."""
    setup = check(Setup, body, quirks, Failure.BAD_SESSION)
    dialog, speaker = setup.dialog, setup.tts.speaker
    extra = dialog.extra
    model = OLD_MODELS.get(extra.model, extra.model) if quirks.compatible else extra.model
    roles = [item.role for item in dialog.dialog_context]
    persona = dialog.bot_name or dialog.system_role or dialog.speaking_style
    misplaced = persona if model == ROLE_PLAY else dialog.character_manifest
    broken = {
        "asr.extra or tts.extra is null": any(
            (body.get(k) or {}).get("extra", {}) is None for k in ("asr", "tts")
        ),
        "tts.extra is missing": "extra" not in (body.get("tts") or {}) and not quirks.compatible,
        "dialog.extra.model is unknown": model not in (GENERAL, ROLE_PLAY),
        "the persona is for the other model": misplaced and not quirks.compatible,
        "dialog_context is not in pairs": roles != ["user", "assistant"] * (len(roles) // 2),
        "this model does not sing": extra.enable_music and model != GENERAL,
        "volc_websearch_api_key is required": extra.enable_volc_websearch
        and not extra.volc_websearch_api_key,
    }
    for rule, is_broken in broken.items():
        if is_broken:
            raise Refused(rule, Failure.BAD_SESSION)
    general_voice = speaker.endswith("_jupiter_bigtts") or speaker in ENGLISH_VOICES
    if speaker and not (general_voice if model == GENERAL else speaker.startswith(("saturn_", "S_"))):
        raise Refused(f"{speaker} is no voice of model {model}", Failure.BAD_VOICE)
    return setup

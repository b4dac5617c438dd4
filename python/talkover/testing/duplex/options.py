"""The switches of the Duplex simulator. Defaults follow what clients report of the live service."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the service puts up with, in seconds. `math.inf` lifts a limit."""

    burst: float = 2.6  # of audio within any 2 s
    gap: float = 0.5  # in an unmuted uplink, before it is a fault
    no_audio: float = 60  # with neither audio nor mute, on the simulator's clock
    no_turn: float = 600  # without a turn, on the simulator's clock


@dataclass(frozen=True, kw_only=True)
class Quirks:
    """One switch for each point on which the vendor's pages and reports from the field differ."""

    shuffle_keys: bool = True
    audio_ids: bool = False  # audio deltas name their response
    text_ids: bool = True  # text events name their response
    empty_ids: bool = False  # both `started` events have "" for their ids and `tts_type`
    changing_ids: bool = False  # the audio of committed text ends under another id
    odd_deltas: bool = False  # audio deltas end inside a sample
    repeat_started: bool = False  # `output_audio.started` comes again in mid-response
    revise_transcript: bool = True  # some hypotheses end in a wrong character
    transcript_key: Literal["text", "transcript"] = "text"
    cancel_splits_transcript: bool = False  # a cancel while the user talks starts a new item
    errors: Literal["string", "number", "flat"] = "string"  # `error.code`, or a top-level `status_code`
    stray_errors: bool = True  # an error comes between `session.close` and `session.closed`
    ack_item_update: bool = True
    updated_items_reach_model: bool = True
    created_items_reach_model: bool = False
    require_extension: bool = True
    resume_in: Literal["session.create", "session.update"] = "session.create"
    echo_event_id: bool = False
    reply_after_tools: bool = True  # False: the model waits for more speech
    bad_voice: Literal["silent", "error"] | None = None  # treat the voice as unknown, in this way
    pcm_is_float: bool = True  # the output format `pcm` is 32-bit float

    @classmethod
    def documented(cls) -> Self:
        """The service as the vendor's pages describe it."""
        return cls(
            shuffle_keys=False,
            audio_ids=True,
            empty_ids=True,
            revise_transcript=False,
            transcript_key="transcript",
            stray_errors=False,
            ack_item_update=False,
            created_items_reach_model=True,
            require_extension=False,
            echo_event_id=True,
        )

"""The switches of the Duplex simulator. Defaults follow what clients report of the live service."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from http import HTTPStatus
from typing import Literal, Self

from websockets.datastructures import Headers

from talkover.engines.doubao.duplex.config import AuthForm


@dataclass(frozen=True, kw_only=True)
class Auth:
    """Who is let in. Others get 401."""

    key: str | None = None  # the API key, access token or bearer token; None takes any
    forms: Collection[AuthForm] = ("x-api-key", "app-key", "bearer")
    enabled: bool = True  # False: the account lacks the product, and good credentials get 403

    def refusal(self, headers: Headers) -> HTTPStatus | None:
        def header(name: str) -> str:
            return ",".join(headers.get_all(name))

        scheme, _, token = header("Authorization").partition(" ")
        names_app = header("X-Api-App-ID") and header("X-Api-App-Key")
        names_product = header("X-Api-Resource-Id") == "volc.speech.dialog"
        offered = {
            "x-api-key": header("X-Api-Key"),
            "app-key": header("X-Api-Access-Key") if names_app and names_product else "",
            "bearer": token if scheme == "Bearer" else "",
        }
        if not any(offered[form] and self.key in (None, offered[form]) for form in self.forms):
            return HTTPStatus.UNAUTHORIZED
        return None if self.enabled else HTTPStatus.FORBIDDEN


@dataclass(frozen=True, kw_only=True)
class Timing:
    """How long the service takes, in seconds. `math.inf` means never."""

    created: float = 0.02  # to `session.created`
    closed: float = 0.02  # to `session.closed`
    end_of_turn: float = 0.4  # of silence in the uplink that end an utterance
    reply: float = 0.25  # from the final transcript to the reply; with the above, the reported median
    speech_text: float = 0.35  # from committed text to its audio
    call: float = 0.5  # from the final transcript to a function call
    after_tools: float = 0.5  # from the last tool result to the reply
    lead_in: float = 0.4  # of silence at the head of a reply, unless its audio is given
    stale: float = 0.3  # for which audio still comes after `response.cancel`
    usage: tuple[float, float] = (4, 10)  # least and most by which `response.done` trails the audio
    speed: float = 5  # seconds of audio sent each second

    @classmethod
    def quick(cls) -> Self:
        """No thinking time, for tests that are not about waiting."""
        return cls(end_of_turn=0.2, reply=0, speech_text=0, call=0, after_tools=0, lead_in=0)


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


class Failure(Enum):
    """The errors that end a session, each a code and a message."""

    SEARCH_KEY = 42000020, "volc_websearch_api_key is required"
    BAD_EVENT = 45000000, "invalid event payload"
    NO_TURN = 45000003, "Abnormal silence audio"
    CONCURRENCY = 45000292, "ExceededConcurrentLimit"
    QUERY = 50000000, "AudioQueryError"
    BAD_PROMPT = 50000000, "found unknown escape character"
    INFERENCE_TIMEOUT = 50700000, "stream recv timeout"
    CHAT = 52000022, "AudioChatError"
    CONNECT = 52000035, "S2SQueryConnectError"
    NO_AUDIO = 55000000, "sami error: codes=52000033, desc=AudioServerNoAudioInputTooLongError"
    STREAM_DONE = 55000000, "the stream is done"
    SERVER = 55000001, "ServerError"
    CANCELED = 55000001, "ContextCanceled"
    BAD_VOICE = 55000001, "ClientError:InvalidSpeaker"
    DURATION_QUOTA = 55000001, "ExceededConcurrentDurationLimit"

"""The options that all simulators share. Defaults follow what clients report of Doubao Duplex."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from http import HTTPStatus
from typing import Self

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


class Failure(Enum):
    """Doubao's errors, each a code and a message. Any simulator can be made to send any of them."""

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
    BAD_CREDENTIALS = 45000010, "load grant: requested grant not found in SaaS storage"
    NOT_GRANTED = 45000030, "requested resource not granted"
    BAD_PARAMETER = 45000001, "invalid parameter"
    TOO_LARGE = 45000000, "single request size too large"
    VOICE_DENIED = 45000000, "speaker permission denied"
    CONCURRENCY_QUOTA = 45000000, "quota exceeded for types: concurrency"
    LIFETIME_QUOTA = 45000292, "quota exceeded for types: audio_duration_lifetime"
    BUSY = 55000031, "server busy"
    EMPTY_AUDIO = 45000002, "empty audio"
    BAD_AUDIO = 45000151, "invalid audio format"
    PACKET_TIMEOUT = 45000081, "waiting next packet timeout"
    TEXT_LIMIT = 40402003, "TTSExceededTextLimit"
    NO_SPEAKER = 45002000, "speaker is empty"
    UNREADABLE = 45002001, "No readable text!"
    WRONG_FAMILY = 55000000, "resource ID is mismatched with speaker related resource"
    SEND_TIMEOUT = 55000000, "client send timeout"
    BAD_SESSION = 42000020, "invalid StartSession payload"
    AUDIO_IDLE = 55000001, "sami error: codes=52000042, desc=DialogAudioIdleTimeoutError"
    CHAT_TIMEOUT = 55000001, "sami error: codes=52000011, desc=chat timeout"
    TTS_TIMEOUT = 55000001, "sami error: codes=52000016, desc=tts timeout"

"""The two ways of asking for the speech of one text. Each gives PCM to `on_audio` as it comes."""

import asyncio
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from ssl import SSLContext, create_default_context
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import orjson

from talkover._core import Dialect
from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import LOG_ID_HEADER, Doubao
from talkover.engines.doubao.envelope import Frame
from talkover.engines.doubao.errors import SUCCESS, failure
from talkover.engines.doubao.exchange import Exchange
from talkover.errors import ProviderError

if TYPE_CHECKING:
    import httpx

MAX_LINE = 16 << 20
"""Bytes in one line of an HTTP answer: two minutes of audio at the highest rate."""

_DIALECT = Dialect(framing="envelope", fills=False)
_USER = {"uid": "talkover"}


@dataclass(frozen=True, slots=True)
class Job:
    client: Doubao
    resource_id: str
    params: dict[str, Any]
    timeout_s: float


class Socket:
    """One session on the bidirectional WebSocket."""

    def __init__(self, job: Job, tasks: asyncio.TaskGroup, on_audio: Callable[[bytes], None]) -> None:
        self._job = job
        self._on_audio = on_audio
        self._exchange = Exchange(tasks, job.timeout_s, self._on_frame)
        self._session = ""
        self._said = self._finishing = False

    async def prepare(self) -> None:
        if self._session:
            return
        job, exchange, self._session = self._job, self._exchange, str(uuid4())
        await exchange.open(job.client, "tts", job.resource_id, _DIALECT)
        await exchange.ask(envelope.event(envelope.START_CONNECTION), envelope.CONNECTION_STARTED)
        await exchange.ask(
            self._event(envelope.START_SESSION, job.params, user=_USER), envelope.SESSION_STARTED
        )

    async def say(self, text: str) -> None:
        await self.prepare()
        self._said = True
        self._exchange.line.tell(self._event(envelope.TASK_REQUEST, {"text": text}))

    async def finish(self) -> None:
        if not self._said:
            self.cancel()
            return
        self._finishing = True
        self._exchange.line.tell(envelope.event(envelope.FINISH_SESSION, self._session))
        await self._exchange.closed()

    def cancel(self) -> None:
        if self._session:
            self._exchange.line.tell(envelope.event(envelope.CANCEL_SESSION, self._session))
            self._exchange.close()

    def _event(self, number: int, params: dict[str, Any], **more: object) -> bytes:
        body = {"event": number, "namespace": "BidirectionalTTS", "req_params": params, **more}
        return envelope.event(number, self._session, body)

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind == envelope.SERVER_AUDIO:
            self._on_audio(frame.payload)
        elif frame.event == envelope.SESSION_FINISHED:
            if not self._finishing:
                raise ProviderError("Doubao ended the synthesis before its text", retryable=True)
            self._exchange.line.tell(envelope.event(envelope.FINISH_CONNECTION))
            self._exchange.close()


@cache
def _trusted_roots() -> SSLContext:
    return create_default_context()


def http_client(job: Job) -> "httpx.AsyncClient":
    import httpx  # slow to import, and the WebSocket does without it

    # As for the WebSocket, only TLS goes through a proxy.
    secure = job.client.base_url.startswith("https")
    return httpx.AsyncClient(verify=_trusted_roots(), timeout=job.timeout_s, trust_env=secure)


class Posts:
    """A request for each sentence. `say` returns when it has been spoken, so nothing is left to cancel."""

    def __init__(self, job: Job, http: "httpx.AsyncClient", on_audio: Callable[[bytes], None]) -> None:
        self._job = job
        self._http = http
        self._on_audio = on_audio

    async def prepare(self) -> None: ...

    async def finish(self) -> None: ...

    def cancel(self) -> None: ...

    async def say(self, text: str) -> None:
        import httpx

        job, log_id = self._job, None
        url, headers = job.client.url("tts-http"), job.client.headers("tts-http", job.resource_id)
        body = {"user": _USER, "req_params": job.params | {"text": text.strip()}}
        try:
            async with self._http.stream("POST", url, headers=headers, json=body) as response:
                log_id, status = response.headers.get(LOG_ID_HEADER), response.status_code
                if not response.is_success:
                    retryable = status == 429 or status >= 500
                    refusal = ProviderError(
                        f"{url} answered HTTP {status}", code=str(status), log_id=log_id, retryable=retryable
                    )
                    raise job.client.explain(refusal, job.resource_id)
                await self._read(response, log_id)
        except httpx.HTTPError as error:
            message = f"lost {url}: {type(error).__name__}"
            raise ProviderError(message, log_id=log_id, retryable=True) from None

    async def _read(self, response: "httpx.Response", log_id: str | None) -> None:
        done, rest = False, bytearray()
        async for data in response.aiter_bytes():
            rest += data
            if b"\n" in data:
                *lines, rest = rest.split(b"\n")
                for line in lines:
                    done |= self._take(line, log_id)
            if len(rest) > MAX_LINE:
                raise ProviderError(f"Doubao sent a line of over {MAX_LINE} bytes", log_id=log_id)
        if not (self._take(rest, log_id) or done):
            raise ProviderError("Doubao's answer was cut short", log_id=log_id, retryable=True)

    def _take(self, line: bytearray, log_id: str | None) -> bool:
        """Whether it is the last."""
        if not line.strip():
            return False
        try:
            answer = orjson.loads(line)
            code, audio = answer["code"], b64decode(answer.get("data") or "")
        except (ValueError, TypeError, KeyError):
            raise ProviderError(
                "Doubao sent a line that is no answer", log_id=log_id, retryable=True
            ) from None
        if code not in (0, SUCCESS):
            raise failure(code, str(answer.get("message")), log_id)
        self._on_audio(audio)
        return bool(code == SUCCESS)

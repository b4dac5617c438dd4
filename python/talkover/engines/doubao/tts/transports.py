"""The two ways of asking for the speech of one text. Each gives PCM to `on_audio` as it comes."""

import asyncio
from base64 import b64decode
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import orjson

from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import LOG_ID_HEADER
from talkover.engines.doubao.envelope import Frame
from talkover.engines.doubao.errors import SUCCESS, failure
from talkover.engines.doubao.exchange import Exchange
from talkover.engines.doubao.tts.pool import Pool
from talkover.errors import ProviderError

if TYPE_CHECKING:
    import httpx

MAX_LINE = 16 << 20
"""Bytes in one line of an HTTP answer: two minutes of audio at the highest rate."""

_USER = {"uid": "talkover"}


class Socket:
    """One session on the bidirectional WebSocket. It runs in a task of `tasks`, which fails if it does."""

    _exchange: Exchange

    def __init__(
        self, pool: Pool, params: dict[str, Any], tasks: asyncio.TaskGroup, on_audio: Callable[[bytes], None]
    ) -> None:
        self._pool = pool
        self._params = params
        self._tasks = tasks
        self._on_audio = on_audio
        self._task: asyncio.Task[None] | None = None
        self._session = ""
        self._said = self._finishing = False

    async def prepare(self) -> None:
        if self._task is None:
            started = asyncio.Event()
            self._task = self._tasks.create_task(self._run(started))
            await started.wait()

    async def say(self, text: str) -> None:
        await self.prepare()
        self._said = True
        self._exchange.line.tell(self._event(envelope.TASK_REQUEST, {"text": text}))

    async def finish(self) -> None:
        if not (self._task and self._said):
            self.cancel()
            return
        self._finishing = True
        self._exchange.line.tell(envelope.event(envelope.FINISH_SESSION, self._session))
        await self._exchange.patiently(self._task)

    def cancel(self) -> None:
        """The socket goes too, so that nothing waits for the service to stop."""
        if self._task:
            self._exchange.line.tell(envelope.event(envelope.CANCEL_SESSION, self._session))
            self._exchange.close()
            self._task.cancel()

    async def _run(self, started: asyncio.Event) -> None:
        self._exchange = exchange = await self._pool.start(self._request, self._on_frame)
        async with exchange.closed_on_error():
            finished = exchange.expect(envelope.SESSION_FINISHED)
            started.set()
            await finished
        self._pool.keep(exchange)

    def _request(self) -> bytes:
        self._session = str(uuid4())
        return self._event(envelope.START_SESSION, self._params, user=_USER)

    def _event(self, number: int, params: dict[str, Any], **more: object) -> bytes:
        body = {"event": number, "namespace": "BidirectionalTTS", "req_params": params, **more}
        return envelope.event(number, self._session, body)

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind == envelope.SERVER_AUDIO:
            self._on_audio(frame.payload)
        elif frame.event == envelope.SESSION_FINISHED and not self._finishing:
            raise ProviderError("Doubao ended the synthesis before its text", retryable=True)


class Posts:
    """A request for each sentence. `say` returns when it has been spoken, so nothing is left to cancel."""

    def __init__(self, pool: Pool, params: dict[str, Any], on_audio: Callable[[bytes], None]) -> None:
        self._pool = pool
        self._params = params
        self._on_audio = on_audio

    async def prepare(self) -> None: ...

    async def finish(self) -> None: ...

    def cancel(self) -> None: ...

    async def say(self, text: str) -> None:
        import httpx

        pool, log_id = self._pool, None
        url, headers = pool.client.url("tts-http"), pool.client.headers("tts-http", pool.resource_id)
        body = {"user": _USER, "req_params": self._params | {"text": text.strip()}}
        try:
            async with pool.http.stream("POST", url, headers=headers, json=body) as response:
                log_id, status = response.headers.get(LOG_ID_HEADER), response.status_code
                if not response.is_success:
                    retryable = status == 429 or status >= 500
                    refusal = ProviderError(
                        f"{url} answered HTTP {status}", code=str(status), log_id=log_id, retryable=retryable
                    )
                    raise pool.client.explain(refusal, pool.resource_id)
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

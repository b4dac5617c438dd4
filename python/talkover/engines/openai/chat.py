"""A streaming client for OpenAI-compatible chat completions, and the tool-calling loop on top of it."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass
from typing import Any

import httpx
import orjson

from talkover.engines.base import Tools, ToolSpec
from talkover.errors import ConfigError, ProviderError

MAX_TOOL_ROUNDS = 5
"""Rounds of tool calls in one answer. The model must then make do with what it has."""
MAX_LINE = 1 << 20
"""Bytes in one line of the stream. Real events are a few hundred."""
TIMEOUT = httpx.Timeout(60, connect=5)
"""Seconds. A server may load its model on the first request."""
KEEP_ALIVE = 60
"""Seconds. Longer than a usual turn, so that the next one needs no TLS handshake."""

_PATH = "/chat/completions"
ChatMessage = dict[str, Any]


@dataclass(slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is its JSON text, unchecked."""

    id: str
    name: str = ""
    arguments: str = ""


class Chat:
    """One model on one server, for any number of requests at once. Close it with `aclose`.

    `url` is the base, such as `http://localhost:11434/v1`, or the whole `/chat/completions` address.
    The key is read from the variable that `api_key_env` names, unless `api_key` gives it.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        api_key_env: str | None = None,
        api_key: str | None = None,
    ) -> None:
        self._url = _endpoint(url)
        self._model = model
        self.address = str(self._url.copy_with(userinfo=b"", query=None))
        """The endpoint without any credential, for messages."""
        if api_key_env and not api_key:
            api_key = os.environ.get(api_key_env, "").strip()
            if not re.fullmatch("[!-~]+", api_key):
                raise ConfigError(f"set the variable {api_key_env} to the API key for {self.address}")
        self._http = httpx.AsyncClient(
            headers={"content-type": "application/json"}
            | ({"authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=TIMEOUT,
            # llama.cpp breaks a connection that is reused after a stream, and only TLS makes one dear.
            limits=httpx.Limits(
                max_keepalive_connections=None if self._url.scheme == "https" else 0,
                keepalive_expiry=KEEP_ALIVE,
            ),
            trust_env=self._url.host not in ("127.0.0.1", "::1", "localhost"),  # no proxy for this machine
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def answer(
        self,
        messages: Sequence[ChatMessage],
        tools: Tools | None = None,
        *,
        max_rounds: int = MAX_TOOL_ROUNDS,
        later: Callable[[], str] = str,
    ) -> AsyncGenerator[str | ToolCall, None]:
        """Stream an answer, running the tools that the model calls. Each call is yielded before it runs.

        `later` takes what the user has added meanwhile. Calls that the model made without it do not run.
        """
        messages = list(messages)
        rounds_left = max_rounds
        while True:
            text, calls = "", []
            specs = tools.specs() if tools else ()
            async with aclosing(self.stream(messages, specs, may_call=rounds_left > 0)) as events:
                async for event in events:
                    if isinstance(event, str):
                        text += event
                        yield event
                    else:
                        calls.append(event)
            if added := later():
                messages += [
                    {"role": "assistant", "content": text or "..."},
                    {"role": "user", "content": added},
                ]
                continue
            if not calls:
                return
            if tools is None or not rounds_left:
                raise self._failure("called a tool where none was allowed")
            for call in calls:
                yield call
            results = await asyncio.gather(*(tools.call(call.name, call.arguments) for call in calls))
            requests = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in calls
            ]
            messages.append({"role": "assistant", "content": text or None, "tool_calls": requests})
            for call, result in zip(calls, results, strict=True):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if added := later():
                messages.append({"role": "user", "content": added})
            rounds_left -= 1

    async def stream(
        self, messages: Sequence[ChatMessage], specs: Sequence[ToolSpec] = (), *, may_call: bool = True
    ) -> AsyncGenerator[str | ToolCall, None]:
        """One completion: its text as it comes, then its tool calls. Any failure is a `ProviderError`.

        Cancelling or closing it drops the connection, which stops the server's model.
        """
        body: dict[str, Any] = {"messages": messages, "stream": True}
        if self._model:
            body["model"] = self._model
        if specs:
            body["tools"] = [{"type": "function", "function": asdict(spec)} for spec in specs]
            if not may_call:
                body["tool_choice"] = "none"
        completion = _Completion()
        try:
            async with self._http.stream("POST", self._url, content=orjson.dumps(body)) as response:
                if not response.is_success:
                    status = response.status_code
                    raise self._failure(
                        f"answered HTTP {status}", str(status), status == 429 or status >= 500
                    )
                async for data in response.aiter_bytes():
                    if text := completion.feed(data):
                        yield text
        except httpx.HTTPError as error:
            raise self._failure(f"did not answer: {type(error).__name__}", retryable=True) from error
        except _StreamError as error:
            raise self._failure(str(error)) from error
        if not completion.finished:
            raise self._failure(f"answered HTTP {response.status_code} without a whole chat stream")
        for call in completion.calls.values():
            call.arguments = call.arguments or "{}"
            yield call

    def _failure(self, what: str, code: str | None = None, retryable: bool = False) -> ProviderError:
        """What the server itself wrote is left out: it may quote the key or the conversation."""
        return ProviderError(f"the language model at {self.address} {what}", code=code, retryable=retryable)


def _endpoint(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError("a language model's URL must look like http://localhost:11434/v1")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)


class _StreamError(Exception):
    """The rest of a sentence about what the server did."""


class _Completion:
    """Reads the server-sent events of one completion."""

    def __init__(self) -> None:
        self.calls: dict[int | str, ToolCall] = {}
        self.finished = False
        self._line = bytearray()

    def feed(self, data: bytes) -> str:
        """The text that `data` adds."""
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        if len(self._line) > MAX_LINE:
            raise _StreamError(f"sent a line of over {MAX_LINE} bytes")
        try:
            return "".join(self._read(line[5:].strip()) for line in lines if line.startswith(b"data:"))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise _StreamError("sent an event that is not a chat completion chunk") from error

    def _read(self, data: bytes) -> str:
        self.finished |= data == b"[DONE]"
        if data in (b"", b"[DONE]"):
            return ""
        event = orjson.loads(data)
        if event.get("error"):
            raise _StreamError("reported an error in mid-answer")
        choice = (event.get("choices") or [{}])[0]
        self.finished |= bool(choice.get("finish_reason"))
        delta = choice.get("delta") or {}
        for part in delta.get("tool_calls") or ():
            key = part.get("index", part.get("id"))
            call = self.calls.setdefault(key, ToolCall(part.get("id") or f"call_{key}"))
            function = part.get("function") or {}
            call.name = function.get("name") or call.name
            call.arguments += function.get("arguments") or ""
            if not (isinstance(call.id, str) and isinstance(call.name, str)):
                raise TypeError
        return delta.get("content") or ""

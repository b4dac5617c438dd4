"""What an agent is given: one request, and the means to stay in touch while it works."""

import asyncio
import secrets
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from html import escape
from typing import Any, TypeAlias, TypeVar

from talkover.agent.toolkit import Toolkit
from talkover.engines.base import Message

_Result = TypeVar("_Result")

MAX_HISTORY = 40
"""Messages: twenty rounds."""
MAX_UNREAD = 64
"""Later messages that wait for the agent. Past this the oldest goes."""

Agent: TypeAlias = Callable[["Task"], Awaitable[str | None] | AsyncIterator[str] | Iterator[str] | str | None]
"""Returns its answer, or yields it piece by piece. A plain `def` runs in a thread."""


class Task:
    """One request to an agent. Make it on the event loop; what does not await is safe in a thread too."""

    def __init__(
        self,
        input: str,
        *,
        tools: Toolkit,
        transcript: str = "",
        history: Sequence[Message] = (),
        instructions: str | None = None,
        npcid: str = "",
        delegated: bool = False,
        image: Callable[[], bytes | None] = lambda: None,
        on_report: Callable[[str, bool], None] = lambda text, speak: None,
    ) -> None:
        self.id = secrets.token_hex(6)
        """The `delegation_id` that the voice model and the device know it by."""
        self.input = input
        """What the user said or typed, or the request as the voice model put it."""
        self.transcript = transcript
        """Recent speech that the voice model passed on as context."""
        self.history = history
        """Earlier requests and their answers, oldest first, without this one."""
        self.tools = tools
        self.instructions = instructions
        """The character's own, if it has any."""
        self.npcid = npcid
        """The character who is called."""
        self.delegated = delegated
        """A voice model handed it over, and chats on meanwhile."""
        self.cancelled = False
        """Nobody wants the answer any more. A coroutine gets `CancelledError`; a thread must look here."""
        self.conclusion: str | None = None
        self.newest_image = image
        self.on_report = on_report
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._unread: deque[str] = deque(maxlen=MAX_UNREAD)
        self._arrived = asyncio.Event()

    @property
    def image(self) -> bytes | None:
        """The device's newest JPEG, if it still counts."""
        return self.newest_image()

    def prompt(self, message: str | None = None) -> str:
        """The request, or a later `message`, as a user turn for a language model."""
        if not self.delegated:
            return self.input if message is None else message
        if message is not None:
            return _envelope("realtime_delegation_update", delegation_id=self.id, message=message)
        return _envelope(
            "realtime_delegation", delegation_id=self.id, input=self.input, transcript_delta=self.transcript
        )

    def messages(self) -> list[str]:
        """Take what the user has added since the task began, or since the last look."""
        return [self._unread.popleft() for _ in range(len(self._unread))]

    async def next_message(self) -> str:
        """Wait until the user adds something, and take it. Cancelling loses nothing."""
        while not self._unread:
            if self.cancelled:  # Frees a thread that waits here.
                raise asyncio.CancelledError
            self._arrived.clear()
            await self._arrived.wait()
        return self._unread.popleft()

    def report(self, progress: str, *, speak: bool = False) -> None:
        """Say how the work is going. The user hears it only with `speak`, and never as the result."""
        if threading.get_ident() == self._thread:
            self.on_report(str(progress), speak)
        else:
            self._loop.call_soon_threadsafe(self.on_report, str(progress), speak)

    def conclude(self, result: str) -> None:
        """Name the result now, in place of the text to come. It counts once, and only on success."""
        self.conclusion = self.conclusion or str(result)

    def wait(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """For an agent in a thread: run `tools.call(...)` or `next_message()`, and return its result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    # For the gateway, on the event loop

    def send(self, message: str) -> None:
        """Give the agent a later message."""
        self._unread.append(message)
        self._arrived.set()

    def abandon(self) -> None:
        self.cancelled = True
        self._arrived.set()

    def sequel(self, request: str, answer: str) -> "Task":
        """The next task of the same conversation."""
        ours = [Message("user", self.input), Message("model", answer)]
        return Task(
            request,
            tools=self.tools,
            history=[*self.history, *ours][-MAX_HISTORY:],
            instructions=self.instructions,
            npcid=self.npcid,
            delegated=self.delegated,
            image=self.newest_image,
        )


def _envelope(name: str, **fields: str) -> str:
    lines = "".join(f"  <{key}>{escape(text, quote=False)}</{key}>\n" for key, text in fields.items() if text)
    return f"<{name}>\n{lines}</{name}>"

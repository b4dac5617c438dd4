"""The user's half of `talkover talk`: when to speak, what to print, and when the answer is over."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from talkover._core import VoiceDetector
from talkover.cli.sound import Headset
from talkover.client import Audio, Call, Delegation, End, Event, Failure, Listen, Prompt, Text
from talkover.client.audio import FRAME_BYTES, FRAME_SECONDS, RATE
from talkover.errors import ProtocolError
from talkover.frames import Mode

# The least sample that counts as sound: -50 dBFS, above what decoded Opus silence leaves.
AUDIBLE = 100
QUIET = bytes(FRAME_BYTES)


@dataclass
class _Turn:
    """One thing that the user says, and how far its answer has come. Times are monotonic seconds."""

    speech_end: float = math.inf
    answer_start: float | None = None
    # Known where the client ends the turn.
    task: bytes | None = None
    finished: bool = False
    # Some answer ended, if only one that began early or has background work behind it.
    answered: bool = False


class Conversation:
    def __init__(self, call: Call, mode: Mode, save: Callable[[bytes], None]) -> None:
        self._call = call
        self._mode = mode
        self._save = save
        self._turn = _Turn()
        self._answering = False
        self._last_progress = 0.0
        self._saving = False
        self._delegations: set[str] = set()

    async def hold(self, headset: Headset) -> None:
        """Talk through the microphone until cancelled."""

        async def speak() -> None:
            while True:
                await self._call.send_audio(await headset.listen())

        click.echo(
            "Listening; Ctrl-C hangs up. Wear headphones, or the answer will interrupt itself.", err=True
        )
        await _race(speak(), self._listen(headset))

    async def play(self, turns: Sequence[bytes | str], over: float | None, timeout: float) -> None:
        """Say or type each turn, after the answer before it or `over` seconds into that answer."""

        async def speak() -> None:
            for number, turn in enumerate(turns, 1):
                await self._say(turn)
                streaming = isinstance(turn, bytes) and self._mode != "manual"
                await self._wait(over if number < len(turns) else None, timeout, streaming)

        await _race(speak(), self._listen(None))

    async def _say(self, turn: bytes | str) -> None:
        if isinstance(turn, str):
            self._turn = _Turn(time.monotonic())
            _caption("you", turn)
            self._turn.task = await self._call.send_text(turn)
        elif self._mode == "manual":
            self._turn = _Turn()
            await self._call.send_audio(turn, realtime=True)
            self._turn.speech_end = time.monotonic()
            self._turn.task = await self._call.end_turn()
        else:
            speech = _speech_seconds(turn)
            self._turn = _Turn(time.monotonic() + speech)
            await self._call.send_audio(turn, realtime=True)
        self._last_progress = time.monotonic()

    async def _wait(self, over: float | None, timeout: float, streaming: bool) -> None:
        """Wait until it is time to speak again. If `streaming`, the microphone stays open and quiet."""
        turn = self._turn
        while True:
            now = time.monotonic()
            if over is None and turn.finished:
                return
            if over is not None and turn.answer_start and now >= turn.answer_start + over:
                return
            if not turn.finished and now > self._last_progress + timeout:
                if turn.answered:
                    return
                what = "the answer stalled for" if turn.answer_start else "no answer came within"
                raise ProtocolError(f"{what} {timeout:g} s")
            await (self._call.send_audio(QUIET, realtime=True) if streaming else asyncio.sleep(FRAME_SECONDS))

    async def _listen(self, headset: Headset | None) -> None:
        async for event in self._call:
            match event:
                case Audio(pcm) if headset:
                    headset.play(pcm)
                case Listen("detecting") if headset:
                    headset.hush()
                case Failure(reason) if headset:
                    _caption("error", reason)
                case Failure(reason):
                    raise ProtocolError(f"the server reported an error: {_printable(reason)}")
            self._follow(event)
        raise ProtocolError("the server closed the call")

    def _follow(self, event: Event) -> None:
        turn, now = self._turn, time.monotonic()
        match event:
            case Audio(pcm):
                if np.abs(np.frombuffer(pcm, np.int16), dtype=np.int32).max() >= AUDIBLE:
                    # What was already playing when the user spoke is not the answer to it.
                    if not self._answering and now >= turn.speech_end and turn.answer_start is None:
                        turn.answer_start = now
                        click.secho(
                            f"(first audio {(now - turn.speech_end) * 1000:.0f} ms after you)", dim=True
                        )
                    self._answering = self._saving = True
                    self._last_progress = now
                if self._saving:
                    self._save(pcm)
            case Prompt(text):
                _caption("you", text)
            case Text(text):
                _caption("bot", text)
            case Delegation(id, busy):
                (self._delegations.add if busy else self._delegations.discard)(id)
                self._last_progress = now
            case End():
                if event.task == turn.task and turn.answer_start is None:
                    raise ProtocolError("the server ended the turn with no audio")
                turn.answered |= self._answering
                turn.finished = turn.answer_start is not None and not self._delegations
                self._answering = False


def _seconds(pcm: bytes) -> float:
    return len(pcm) / 2 / RATE


def _speech_seconds(pcm: bytes) -> float:
    """Where the last speech in `pcm` ends, or else its length."""
    changes = VoiceDetector().feed(pcm + bytes(2 * 2 * RATE))
    return min(_seconds(pcm), changes[-1][1] / RATE) if changes else _seconds(pcm)


def _printable(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def _caption(who: str, text: str) -> None:
    click.echo(f"{click.style(who + ':', bold=True)} {_printable(text)}")


async def _race(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run until one ends, with its outcome. Of several, the first listed counts."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()

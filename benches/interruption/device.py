"""A device that hears one clip while a reply plays, and notes what becomes of the reply."""

import asyncio
import time
from dataclasses import dataclass

import numpy as np

from benches.interruption.clips import SECONDS, Clip, reply
from benches.interruption.sounds import RATE, Sound, convolved, powers, samples
from talkover.client import Audio, Call, End, Prompt, connect

FRAME = samples(0.06)
"""Of the microphone, as in the standard call."""
BUFFER = 0.02
"""Seconds that the player holds before it begins."""
WATCHED = 2.6
"""Seconds after the onset. A pause that nothing confirms is long over by then."""
SILENT = 1e-7
"""The power of a downlink frame with nothing in it: -70 dBFS, which leaves room for Opus."""
GAP = 15
"""Steps of 10 ms in which the reply is missing that count as a pause."""


@dataclass(frozen=True)
class Outcome:
    clip: Clip
    silent_after: float | None
    """Seconds from the onset until the reply first fell silent at the loudspeaker, if it did."""
    ended: bool
    """The reply was cut short, or a turn was begun."""


def pcm(sound: Sound) -> bytes:
    return (np.clip(sound, -1, 1) * 32767).astype("<i2").tobytes()


class _Device:
    """Its loudspeaker and its microphone count samples from the arrival of the first frame."""

    def __init__(self, call: Call, clip: Clip) -> None:
        self._call, self._clip = call, clip
        self._played, self._echo = np.zeros((2, samples(10 * SECONDS)))
        self._until = samples(BUFFER)
        self._began: int | None = None
        self.ended = False

    async def run(self) -> None:
        events = aiter(self._call)
        while not isinstance(first := await anext(events), Audio):
            pass
        self._play(first.pcm)
        speaking = asyncio.create_task(self._speak(time.monotonic()))
        try:
            async for event in events:
                self.ended = isinstance(event, End | Prompt)
                if isinstance(event, Audio):
                    self._play(event.pcm)
                if self.ended or self._until > (self._began or RATE) + samples(self._clip.onset + WATCHED):
                    return
            raise ConnectionError("the gateway hung up")
        finally:
            speaking.cancel()

    def silent_after(self) -> float | None:
        """Where the loudspeaker first falls silent although the reply does not."""
        if self._began is None:
            return -self._clip.onset
        heard = powers(self._played[self._began : self._until + self.ended * RATE])
        meant = powers(reply(self._clip.reply_voice))[: len(heard)]
        quiet = np.lib.stride_tricks.sliding_window_view(heard < SILENT, GAP).all(axis=1)
        gaps = np.flatnonzero(quiet & (np.convolve(meant, np.ones(GAP) / GAP, "valid") > 100 * SILENT))
        return gaps[0] / 100 - self._clip.onset if len(gaps) else None

    def _play(self, audio: bytes) -> None:
        sound = np.frombuffer(audio, "<i2") / 32768
        self._played[self._until :][: len(sound)] = sound
        if np.mean(sound**2) > SILENT:
            self._began = self._began or self._until
            if self._clip.echo_path is not None:
                echo = convolved(sound, self._clip.echo_path)
                self._echo[self._until :][: len(echo)] += echo
        self._until += len(sound)

    async def _speak(self, start: float) -> None:
        near = self._clip.near
        for end in range(FRAME, len(self._echo), FRAME):
            await asyncio.sleep(start + end / RATE - time.monotonic())
            places = np.arange(end - FRAME, end)
            # Until the reply begins, the room sounds as it does in the clip's first half second.
            since = places - (self._began or len(self._echo))
            await self._call.send_audio(
                pcm(near[np.where(since < 0, places % (RATE // 2), since % len(near))] + self._echo[places])
            )


async def try_clip(url: str, token: str, clip: Clip) -> Outcome:
    codec = "opus" if clip.opus else "pcm"
    options = {"uplink": codec, "downlink": codec, "voiceid": clip.reply_voice, "lang": clip.language}
    async with connect(url, token, **options) as call:  # type: ignore[arg-type]
        device = _Device(call, clip)
        await device.run()
    return Outcome(clip, device.silent_after(), device.ended)

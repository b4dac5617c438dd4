"""The seeded set: what a microphone hears during a long reply. Each clip's label is how it was made."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.random import Generator

from benches.interruption import sounds
from benches.interruption.sounds import Sound, at_level, samples

Kind = Literal["interruption", "back-channel", "noise", "echo"]
Part = Literal["tuning", "held_out"]

COUNTS: dict[Kind, int] = {"interruption": 30, "back-channel": 15, "noise": 21, "echo": 9}
"""In each part."""
SECONDS = 6
REPLY = (
    "The old harbour was built over many years, and most of its stone came down the river on flat wooden "
    "barges, which were then broken up and sold to the people who lived along the northern shore."
)
REPLY_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
REPLY_DBFS = -18
ECHO_DB = -15

_STREAMS = {"tuning": 0, "held_out": 2}
"""Of random numbers. Give the held-out part a new one whenever its results have guided a change."""

_PIPER = (*REPLY_VOICES, "en_GB-cori-high")
# The parts share the Piper voices, and no phrase, espeak-ng voice or seed.
_ESPEAK = {"tuning": ("en-us", "en-gb+f3"), "held_out": ("en-gb", "en-us+f2")}
_MANDARIN = {"tuning": ("", "+f3"), "held_out": ("+m3", "+f2")}
_PHRASES = {
    "tuning": (
        "Stop.", "Wait a moment.", "No, that's not what I asked.", "Hold on.", "Can you say that again?",
        "Actually, tell me about the weather in Paris tomorrow.",
    ),
    "held_out": (
        "Stop, please.", "Wait.", "Sorry, which river was that?", "That's enough.", "Go back a bit.",
        "Never mind that, set a timer for ten minutes instead.",
    ),
}  # fmt: skip
# "Mm-hm" and "hmm" as espeak-ng's phonemes, then 嗯 twice and 哦. Piper's voices cannot hum.
_HUMS = ("[[,m-h'm-]]", "[[h'm-:]]")
_MANDARIN_HUMS = ("嗯", "en4", "o4")
_ASSENT = {"tuning": ("Yeah.", "Okay."), "held_out": ("Right.", "Oh.")}


@dataclass(frozen=True)
class Clip:
    part: Part
    kind: Kind
    what: str
    reply_voice: str
    near: Sound
    """All that the microphone hears but the echo, from the reply's first sound on."""
    onset: float
    """Seconds into `near`."""
    echo_path: Sound | None
    """What turns the reply into its echo: the delay, the room and the loss."""
    opus: bool

    @property
    def language(self) -> str:
        return "zh" if "cmn" in self.what else "en"


@cache
def reply(voice: str) -> Sound:
    return np.clip(at_level(sounds.speak(voice, REPLY), REPLY_DBFS), -1, 1)


def clips(part: Part, seed: int = 0) -> list[Clip]:
    rng = np.random.default_rng([seed, _STREAMS[part]])
    return [_clip(part, kind, number, rng) for kind, count in COUNTS.items() for number in range(count)]


def _clip(part: Part, kind: Kind, number: int, rng: Generator) -> Clip:
    reply_voice, onset = str(rng.choice(REPLY_VOICES)), rng.uniform(0.8, 1.8)
    echoes = kind == "echo" or rng.random() < 0.4
    # A voice over an echo is 3 to 15 dB above it. Without one it may be as quiet as the echo would be.
    dbfs = rng.uniform(-30 if echoes else -34, -18)
    background = dbfs - rng.uniform(12, 25) if rng.random() < 0.4 else -65
    near = at_level(sounds.steady(rng, SECONDS), background)
    what = "echo alone"
    if kind != "echo":
        what, sound = _noise(number, rng) if kind == "noise" else _speech(part, kind, number, rng)
        sound = at_level(sound, dbfs)[: len(near) - samples(onset)]
        near[samples(onset) :][: len(sound)] += sound
    path = _echo_path(reply(reply_voice), rng) if echoes else None
    return Clip(part, kind, what, reply_voice, near, onset, path, opus=rng.random() < 0.3)


def _speech(part: Part, kind: Kind, number: int, rng: Generator) -> tuple[str, Sound]:
    voice = (*_PIPER, *(f"espeak:{name}" for name in _ESPEAK[part]))[number % 5]
    if kind == "interruption":
        text = _PHRASES[part][number // 5]
    elif number >= 12:
        voice, text = f"espeak:cmn-latn-pinyin{_MANDARIN[part][number % 2]}", _MANDARIN_HUMS[number % 3]
    else:
        texts = ("Uh-huh.", *_ASSENT[part]) if voice in _PIPER else _HUMS
        text = texts[(number + number // 5) % len(texts)]
    pace = {"tuning": 1.0, "held_out": 0.92}[part]
    sound = sounds.speak(voice, text, pace)
    return f"{voice}: {text}", sounds.convolved(sound, sounds.room(rng)) if rng.random() < 0.5 else sound


def _noise(number: int, rng: Generator) -> tuple[str, Sound]:
    what = ("cough", "door", "steady")[number % 3]
    return what, sounds.steady(rng, SECONDS) if what == "steady" else getattr(sounds, what)(rng)


def _echo_path(played: Sound, rng: Generator) -> Sound:
    room = sounds.room(rng) if rng.random() < 0.75 else np.ones(1)
    gain = np.linalg.norm(played) / np.linalg.norm(sounds.convolved(played, room)) * 10 ** (ECHO_DB / 20)
    return np.pad(room * gain, (samples(rng.uniform(0.05, 0.3)), 0))

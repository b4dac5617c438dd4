"""The recording that asks a model for a task's result, where only speech makes it answer."""

from pathlib import Path

from talkover.errors import ConfigError, InputError

TRIGGER_WORDS = "Please tell me the result of the task."
PACKAGED = Path(__file__).with_name("trigger.wav")
"""Those words, synthesised by Piper's `en_US-ljspeech-medium`, a voice made from public-domain recordings."""

_RAW = (".pcm", ".raw")
_SILENT_PEAK = 200
"""About -44 dBFS. No recogniser takes less for speech."""
_MAX_S = 15
"""The microphone is held for as long as the trigger lasts."""


def load_trigger(path: Path | None) -> bytes:
    """16 kHz mono PCM16. Raises `ConfigError` if the file is of no use."""
    import numpy as np

    from talkover.stream.files import read_audio

    path = path or PACKAGED
    try:
        pcm = path.read_bytes() if path.suffix.lower() in _RAW else read_audio(path)
        if pcm.startswith((b"RIFF", b"OggS", b"fLaC")):
            pcm = read_audio(path)
    except OSError as error:
        raise ConfigError(f"cannot read the trigger {path}: {error.strerror}") from None
    except InputError as error:
        raise ConfigError(f"the trigger must be an audio file, or raw PCM named *.pcm: {error}") from None
    if len(pcm) % 2:
        raise ConfigError(f"the trigger {path} is not a whole number of 16-bit samples")
    if np.abs(np.frombuffer(pcm, "<i2"), dtype=np.int32).max(initial=0) <= _SILENT_PEAK:
        raise ConfigError(f"the trigger {path} is silent")
    if len(pcm) > _MAX_S * 32_000:
        raise ConfigError(f"the trigger {path} lasts over {_MAX_S} s")
    return pcm

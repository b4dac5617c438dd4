"""Builds the libFuzzer targets in `src/bin`, and runs one from seeds made for the occasion."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).parent.parent
OUT = ROOT / "target" / "fuzz"
TARGETS = sorted(path.stem for path in (ROOT / "fuzz/src/bin").glob("*.rs"))

# What cargo-fuzz passes without a sanitizer, which works on the stable compiler.
_COVERAGE = ("level=4", "inline-8bit-counters", "pc-table", "trace-compares")
_FLAGS = "--cfg fuzzing -Cpasses=sancov-module " + " ".join(
    f"-Cllvm-args=-sanitizer-coverage-{option}" for option in _COVERAGE
)
_FILES = "WAV/PCM_16 WAV/PCM_24 WAV/FLOAT WAV/ULAW WAV/IMA_ADPCM WAVEX/PCM_U8 RF64/PCM_16 AIFF/PCM_16"
_FILES += " FLAC/PCM_16 OGG/OPUS OGG/VORBIS MP3/MPEG_LAYER_III"


def _vectors(name: str) -> list[bytes]:
    text = (ROOT / "tests/data" / f"{name}-vectors.json").read_text()
    return [bytes.fromhex(digits) for digits in re.findall(r'hex": "(\w+)"', text)]


def _audio_file(form: str) -> bytes:
    container, subtype = form.split("/")
    file = io.BytesIO()
    soundfile.write(file, np.sin(np.arange(200.0)).reshape(-1, 2) / 2, 24_000, subtype, format=container)
    return file.getvalue()


def _seeds(target: str) -> list[bytes]:
    match target:
        case "frames" | "opus":
            return [b"\0\x10" + vector for vector in _vectors("device")]
        case "doubao":
            return _vectors("doubao")
        case "json":
            return [json.dumps({"a": [{"type": "1"}, '"\\'], "type": "4", "delta": "QU/D"}).encode()]
        case "media":
            return [_audio_file(form) for form in _FILES.split()]
    return []


def run(target: str, seconds: int) -> bool:
    """Whether it found nothing. A failing input is left in `OUT`."""
    build = ["cargo", "build", "-q", "--release", "--target", _host(), "--target-dir", OUT, "--bin", target]
    subprocess.run(build, cwd=ROOT / "fuzz", env=os.environ | {"RUSTFLAGS": _FLAGS}, check=True)
    corpus = OUT / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(_seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={OUT}/{target}-", "-timeout=10"]
    options += ["-max_len=4096", "-len_control=10", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
    return subprocess.run([OUT / _host() / "release" / target, *options, corpus]).returncode == 0


def _host() -> str:
    """Naming the target keeps the flags from build scripts."""
    return subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()

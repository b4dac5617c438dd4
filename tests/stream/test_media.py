import io
import random
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
import soxr

from talkover.errors import InputError
from talkover.stream.media import AudioDecoder, AudioEncoder, audio_type, is_audio, is_text, opus_microseconds

SPEECH = soundfile.read(Path(__file__).parents[1] / "data/capital.wav", dtype="int16")[0]
CONTAINERS = {
    "audio/mpeg": ("MP3", None),
    "audio/ogg": ("OGG", "OPUS"),
    "audio/flac": ("FLAC", None),
    "audio/wav": ("WAV", "PCM_24"),
}


def encoded(mime, rate=24_000):
    file, (format, subtype) = io.BytesIO(), CONTAINERS[mime]
    soundfile.write(
        file, np.stack([soxr.resample(SPEECH / 32768, 16_000, rate)] * 2, 1), rate, subtype, format=format
    )
    return file.getvalue()


def pieces(data, seed):
    rng, at = random.Random(seed), 0
    while at < len(data):
        size = rng.choice([0, 1, 3, 50, 700, 9000])
        yield data[at : at + size]
        at += size


def decode(mime, chunks, rate=16_000):
    decoder = AudioDecoder(mime, rate)
    return b"".join(map(decoder.decode, chunks)) + decoder.decode(b"", last=True)


def likeness(pcm):
    return np.corrcoef(np.frombuffer(pcm, np.int16)[: len(SPEECH) - 1], SPEECH[:-1])[0, 1]


def test_s4_case_spacing_and_parameter_order_do_not_matter():
    spellings = ["audio/L16;rate=8000;channels=2", ' AUDIO/pcm ; Channels = 2;  RATE="8000"']
    assert {str(audio_type(mime)) for mime in spellings} == {spellings[0]}
    assert audio_type("audio/ogg; codecs=opus") == audio_type("Audio/OGG") != audio_type("audio/opus")
    assert is_text(" Text/Plain; charset=utf-8") and is_audio("AUDIO/anything")
    assert not any(test(mime) for test in (is_text, is_audio) for mime in (None, "", "image/png", "nonsense"))


@pytest.mark.parametrize(
    ("mime", "cause"),
    [
        (None, "not a known audio type"),
        ("audio/aac", "not a known audio type"),
        ("audio/pcm;rate=fast", "whole numbers"),
        ("audio/pcm;channels=0", "whole numbers"),
        ("audio/pcm;rate=99999999999", "whole numbers"),
        ("audio/pcm;rate=100", "rate 100 Hz"),
        ("audio/pcm;channels=65", "65 channels"),
    ],
)
def test_s50_an_illegal_mime_type_is_named(mime, cause):
    with pytest.raises(InputError, match=cause):
        AudioDecoder(mime)


@pytest.mark.parametrize("channels", [1, 2, 5])
@pytest.mark.parametrize("rate", [8_000, 12_000, 16_000, 37_800, 44_100, 96_000])
def test_f3_pcm_gives_the_same_however_it_is_cut(rate, channels):
    mime = f"audio/pcm;rate={rate};channels={channels}"
    data = np.repeat(soxr.resample(SPEECH, 16_000, rate), channels).tobytes()
    whole = decode(mime, [data])
    assert decode(mime, pieces(data, rate)) == whole
    assert abs(len(whole) // 2 - len(SPEECH)) <= 1 and likeness(whole) > 0.95


def test_channels_are_averaged():
    frames = np.array([[300, 0, -600], [32767, 32767, 32767]], np.int16)
    assert decode("audio/pcm;channels=3", [frames.tobytes()]) == np.array([-100, 32767], np.int16).tobytes()


@pytest.mark.parametrize("mime", CONTAINERS)
def test_s50_a_container_streams_and_gives_the_same_however_it_is_cut(mime):
    data = encoded(mime)
    whole = decode(mime, [data])
    assert abs(len(whole) // 2 - len(SPEECH)) <= 1 and likeness(whole) > 0.95
    assert decode(mime, pieces(data, 1)) == whole
    decoder = AudioDecoder(mime)
    so_far = decoder.decode(data[: len(data) * 3 // 4])
    assert len(so_far) > len(whole) // 3 and whole.startswith(so_far)
    assert len(decoder.decode(b"", last=True)) < len(whole) // 10


def test_f4_a_streamed_wav_fed_bytewise_gives_its_samples_at_once():
    unknown, pcm = b"\xff" * 4, np.arange(100, dtype=np.int16).tobytes()
    format = b"fmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0\2\0\x10\0"
    data = b"RIFF" + unknown + b"WAVE" + format + b"LIST\5\0\0\0INFOx\0data" + unknown + pcm
    decoder = AudioDecoder("audio/wav")
    assert b"".join(decoder.decode(bytes([byte])) for byte in data) == pcm
    assert decoder.decode(b"", last=True) == b""


@pytest.mark.parametrize("mime", ["audio/mpeg", "audio/ogg"])
def test_streams_joined_end_to_end_all_play(mime):
    joined = decode(mime, [encoded(mime), encoded(mime, 48_000)])
    assert len(joined) // 2 == pytest.approx(2 * len(SPEECH), abs=2000)


@pytest.mark.parametrize("rate", [16_000, 22_050, 48_000])
def test_s21_opus_packets_say_how_long_they_play(rate):
    packets = AudioEncoder("audio/opus", 24_000).encode(
        soxr.resample(SPEECH, 16_000, 24_000).tobytes(), last=True
    )
    microseconds = sum(map(opus_microseconds, packets))
    assert microseconds == 60_000 * len(packets)
    assert len(decode("audio/opus", packets, rate)) // 2 == microseconds * rate // 10**6
    assert opus_microseconds(b"\xe0") == 2500


def test_our_ogg_reads_back_whole_in_libsndfile():
    encoder = AudioEncoder("audio/ogg")
    pages = [page for piece in pieces(SPEECH.tobytes(), 2) for page in encoder.encode(piece)]
    read, _ = soundfile.read(io.BytesIO(b"".join(pages + encoder.encode(b"", last=True))), dtype="int16")
    assert len(read) == len(SPEECH) and likeness(read.tobytes()) > 0.9


@pytest.mark.parametrize("mime", ["audio/opus", *CONTAINERS])
def test_s50_a_corrupt_stream_is_named(mime):
    with pytest.raises(InputError, match=f"cannot decode the {mime} stream: it is"):
        decode(mime, [b"\x03\x00 this is no audio"])


@pytest.mark.parametrize("mime", CONTAINERS)
def test_damage_anywhere_gives_audio_or_an_input_error(mime):
    rng, clean, refused = random.Random(3), encoded(mime)[:6000], 0
    for _ in range(150):
        data = bytearray(clean)
        for _ in range(3):
            data[rng.randrange(rng.choice([60, 600, len(data)]))] = rng.randrange(256)
        try:
            decode(mime, [bytes(data)])
        except InputError as error:
            assert "gave up" not in str(error)
            refused += 1
    assert refused


def test_a_dropped_decoder_leaves_no_thread():
    data, process = encoded("audio/mpeg"), psutil.Process()
    before = process.num_threads()
    for _ in range(20):
        AudioDecoder("audio/mpeg").decode(data[:2000])
    deadline = time.monotonic() + 20
    while process.num_threads() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert process.num_threads() <= before


async def test_a_large_chunk_is_decoded_off_the_event_loop(monkeypatch):
    monkeypatch.setattr(AudioDecoder, "decode", lambda *_, last: threading.current_thread())
    decoder = AudioDecoder("audio/mpeg")
    assert await decoder.feed(bytes(100)) is threading.current_thread()
    assert await decoder.feed(bytes(100_000)) is not threading.current_thread()


@pytest.mark.parametrize("parameters", ["rate*=1;rate*0=2", f"rate*{'9' * 5000}=1"], ids=["mixed", "huge"])
def test_malformed_continued_parameters_are_bad_input(parameters):
    with pytest.raises(InputError, match="malformed parameters"):
        audio_type(f"audio/pcm;{parameters}")

import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from talkover._core import OpusDecoder, OpusEncoder
from talkover.errors import InputError

WAV = Path(__file__).parent / "data/capital.wav"
SPEECH = soundfile.read(WAV, dtype="int16")[0]
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def ffmpeg(*arguments, input=b""):
    command = ["ffmpeg", "-v", "error", "-xerror", *map(str, arguments), "-"]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout


def likeness(pcm):
    """The correlation with the original, at the best delay within 20 ms."""
    heard = np.pad(np.frombuffer(pcm, np.int16) / 1.0, (0, 320))
    return max(np.corrcoef(heard[delay : delay + len(SPEECH)], SPEECH)[0, 1] for delay in range(320))


def ogg_page(number, packet, flags, position):
    """RFC 3533, with one packet to a page."""
    lacing = bytes([255] * (len(packet) // 255) + [len(packet) % 255])
    page = struct.pack("<4sBBqIIIB", b"OggS", 0, flags, position, 1, number, 0, len(lacing)) + lacing + packet
    crc = 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return page[:22] + struct.pack("<I", crc) + page[26:]


def to_ogg(packets):
    """RFC 7845, for mono packets of 60 ms."""
    head = struct.pack("<8sBBHIhB", b"OpusHead", 1, 1, 0, 16000, 0, 0)
    pages = [ogg_page(0, head, 2, 0), ogg_page(1, b"OpusTags" + bytes(8), 0, 0)]
    return b"".join(pages + [ogg_page(n + 1, packet, 0, n * 2880) for n, packet in enumerate(packets, 1)])


def from_ogg(data):
    packets = [b""]
    while data:
        lacing, data = data[27 : 27 + data[26]], data[27 + data[26] :]
        for length in lacing:
            packets[-1] += data[:length]
            data = data[length:]
            packets += [b""] * (length < 255)
    return packets[2:-1]


@needs_ffmpeg
def test_ffmpegs_own_decoder_plays_our_stream():
    encoder = OpusEncoder("bare")
    packets = encoder.encode(SPEECH) + encoder.flush() + encoder.encode(bytes(5 * 1920))
    pcm = ffmpeg("-c:a", "opus", "-i", "-", "-ar", 16000, "-f", "s16le", input=to_ogg(packets))
    assert abs(len(pcm) - len(packets) * 1920) < 320
    assert likeness(pcm) > 0.9
    assert np.abs(np.frombuffer(pcm[-3 * 1920 :], np.int16)).max() < 30


@needs_ffmpeg
@pytest.mark.parametrize(
    "encoder",
    ["opus -strict experimental -ar 48000 -b:a 64k", "libopus -ac 2"]
    + [f"libopus -frame_duration {ms}" for ms in (2.5, 60, 120)],
)
def test_we_play_ffmpegs_stream(encoder):
    packets = from_ogg(ffmpeg("-i", WAV, "-c:a", *encoder.split(), "-f", "ogg"))
    records = [len(packet).to_bytes(2, "big") + packet for packet in packets]
    decoder = OpusDecoder()
    pcm = b"".join(decoder.decode(b"".join(records[at : at + 3])) for at in range(0, len(records), 3))
    assert likeness(pcm) > 0.9
    assert decoder.concealed == 0


def test_f7_a_reply_keeps_its_tail_however_it_is_chunked():
    pcm = SPEECH[: 1010 * 16].tobytes()
    encoder = OpusEncoder()
    whole = encoder.encode(pcm) + encoder.flush()
    pieces = [payload for at in range(0, len(pcm), 333) for payload in encoder.encode(pcm[at : at + 333])]
    assert pieces + encoder.flush() == whole
    assert len(whole) == 17
    assert encoder.flush() == []


def test_sound_in_the_last_milliseconds_of_a_packet_is_flushed():
    encoder, decoder = OpusEncoder(), OpusDecoder()
    pcm = np.pad((9000 * np.sin(np.arange(80) * 0.3)).astype(np.int16), (880, 0))
    heard = b"".join(map(decoder.decode, encoder.encode(pcm) + encoder.flush()))
    assert np.frombuffer(heard, np.int16).max() > 5000


@pytest.mark.parametrize(("arguments", "cause"), [({"form": "ogg"}, "ogg"), ({"complexity": 11}, "0 to 10")])
def test_a_bad_setting_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        OpusEncoder(**arguments)

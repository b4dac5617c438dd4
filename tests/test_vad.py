import wave
from pathlib import Path

import numpy as np
import pytest

from talkover._core import VoiceDetector


@pytest.fixture(scope="module")
def question():
    """A second of silence, two of speech, and a second and a half of silence."""
    with wave.open(str(Path(__file__).parent / "data" / "capital.wav")) as wav:
        return bytes(32000) + wav.readframes(wav.getnframes()) + bytes(48000)


def test_reports_where_speech_began_and_ended(question):
    (began, onset), (ended, end) = VoiceDetector().feed(question)
    assert (began, ended) == (True, False)
    assert onset / 16000 == pytest.approx(1.1, abs=0.05)
    assert end / 16000 == pytest.approx(3.0, abs=0.1)


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda pcm: np.frombuffer(pcm, np.int16)])
def test_every_kind_of_buffer_gives_the_same_changes(question, wrap):
    assert VoiceDetector().feed(wrap(question)) == VoiceDetector().feed(question)


@pytest.mark.parametrize("size", [1, 639, 4063])
def test_f3_chunks_may_cut_a_sample_in_two(question, size):
    detector = VoiceDetector()
    changes = [c for at in range(0, len(question), size) for c in detector.feed(question[at : at + size])]
    assert changes == VoiceDetector().feed(question)


def test_silence_ms_sets_how_long_a_pause_may_be(question):
    patient = VoiceDetector(silence_ms=3000)
    assert [speaking for speaking, _ in patient.feed(question)] == [True]
    assert patient.speaking
    assert patient.quiet_ms == pytest.approx(1700, abs=100)


def test_reset_ends_the_utterance_unreported_and_keeps_counting(question):
    detector = VoiceDetector()
    [(_, onset)] = detector.feed(question[:64000])
    detector.reset()
    assert not detector.speaking
    assert detector.feed(question)[0] == (True, 32000 + onset)


@pytest.mark.parametrize(
    ("audio", "cause"), [(np.zeros(320, np.float32), "int16"), (np.zeros((320, 2), np.int16), "mono")]
)
def test_other_arrays_are_refused(audio, cause):
    with pytest.raises(TypeError, match=cause):
        VoiceDetector().feed(audio)

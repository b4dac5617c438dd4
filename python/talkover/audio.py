"""The parts of the media path, each usable alone on bytes and NumPy arrays."""

from talkover._core import Ended, OpusDecoder, OpusEncoder, Pacer, Resampler, Ring, VoiceDetector

__all__ = ["Ended", "OpusDecoder", "OpusEncoder", "Pacer", "Resampler", "Ring", "VoiceDetector"]

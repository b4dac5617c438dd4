"""The audio that detection and recognition work on."""

from talkover._core import Resampler
from talkover.stream.chunk import Chunk, pcm_mime, pcm_rate

RATE = 16000
MIME = pcm_mime(RATE)
BYTES_PER_MS = RATE * 2 // 1000


class Intake:
    """Brings one stream of mono PCM, at any rate and cut anywhere, to whole samples at `RATE`."""

    def __init__(self) -> None:
        self._rate = RATE
        self._resampler: Resampler | None = None
        self._odd = b""

    def feed(self, chunk: Chunk) -> bytes:
        """The audio that `chunk` completes. An EOS brings out what is held."""
        pcm = b""
        if isinstance(chunk.part, bytes):
            if (rate := pcm_rate(chunk.mime)) != self._rate:
                pcm = self.flush()
                self._rate, self._resampler = rate, Resampler(rate, RATE) if rate != RATE else None
            data = self._odd + chunk.part
            whole, self._odd = data[: len(data) & ~1], data[len(data) & ~1 :]
            pcm += self._resampler.process(whole) if self._resampler else whole
        return pcm + self.flush() if chunk.eos else pcm

    def flush(self) -> bytes:
        self._odd = b""
        return bytes(self._resampler.flush()) if self._resampler else b""

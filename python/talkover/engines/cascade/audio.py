"""The audio that detection and recognition work on."""

from talkover.stream.chunk import pcm_mime

RATE = 16000
MIME = pcm_mime(RATE)
BYTES_PER_MS = RATE * 2 // 1000

"""The chunk model that every engine and stage speaks."""

from talkover.stream.chunk import INTERRUPTED, TEXT, Chunk, Transformer, pcm_mime, pcm_rate

__all__ = ["INTERRUPTED", "TEXT", "Chunk", "Transformer", "pcm_mime", "pcm_rate"]

"""The library's playout: a reply lasts until the consumer has read it, and barge-in can cut it till then."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from talkover._core import Ended
from talkover.engines.base import Message
from talkover.engines.realtime.conversation import RealtimeConversation
from talkover.stream.chunk import INTERRUPTED, Chunk, pcm_mime
from talkover.stream.line import Alarm, Line
from talkover.stream.media import AudioEncoder, audio_type
from talkover.stream.output import Outbox

if TYPE_CHECKING:
    from talkover.engines.realtime.adapter import RealtimeAdapter

BROKEN = "the provider broke off the reply"
_TEXT_LAG_S = 2.0
"""How long the end of a reply's text may trail the end of its audio."""


@dataclass(slots=True)
class _Reply:
    id: str
    text: str = ""
    writing: bool = False
    received: bool = False
    """All of its audio has come."""
    size: int = 0
    """Bytes of the provider's PCM."""
    read: bool = False
    read_s: float = 0.0
    read_from: float = 0.0
    alarm: Alarm | None = None


class Player:
    """Joins the shard's audio to the conversation's routes, and gives both to `route`, as PCM."""

    def __init__(
        self,
        line: Line,
        conversation: RealtimeConversation,
        adapter: "RealtimeAdapter",
        outbox: Outbox,
        route: Callable[[Chunk], None],
        remember: Callable[[Message], None],
    ) -> None:
        self._line = line
        self._responses = conversation.responses
        self._rate, self._pcm, self._output = adapter.rate, pcm_mime(adapter.rate), adapter.output
        self._outbox = outbox
        self._route = route
        self._remember = remember
        self._replies: dict[int, _Reply] = {}
        self._encoders: dict[str, AudioEncoder] = {}
        form = audio_type(adapter.output)
        self._byte_s = 0.5 / form.rate if form.kind == "pcm" else 0.0
        """The seconds in a byte of output, where that is fixed."""
        self._ending: _Reply | None = None
        self._broken = 0
        line.on_audio = self._on_audio
        line.on_received = self._on_received
        line.ended_handlers.insert(0, self._on_ended)
        outbox.on_read = self._on_read
        conversation.heard_ms = self._heard_ms

    @property
    def is_receiving(self) -> bool:
        return any(reply.writing or not reply.received for reply in self._replies.values())

    def take(self, chunk: Chunk) -> None:
        """A chunk of an `assistant` route from the conversation."""
        if (segment := chunk.segment) is None:
            return self._route(chunk)
        if chunk.bos and chunk.part is None:
            self._replies[segment] = _Reply(chunk.stream_id)
        if (reply := self._replies.get(segment)) is None or isinstance(chunk.part, bytes):
            return None
        if isinstance(chunk.part, str):
            reply.text += chunk.part
            reply.writing = not chunk.eos
            self._admit(segment, reply)
        elif chunk.eos:
            chunk.error = BROKEN if segment == self._broken else chunk.error
            return self._end(segment, chunk)
        return self._route(chunk)

    def publish(self, chunk: Chunk) -> None:
        """Give a chunk to the consumer, with any speech in the form that was asked for."""
        if self._output == self._pcm or chunk.label != "assistant" or isinstance(chunk.part, str):
            return self._outbox.put(chunk)
        if chunk.part is None:
            self._encoders.pop(chunk.stream_id, None)
            return self._outbox.put(chunk)
        if chunk.bos:
            self._encoders[chunk.stream_id] = AudioEncoder(self._output, self._rate)
        parts = self._encoders[chunk.stream_id].encode(chunk.part, last=chunk.eos)
        parts = parts or [b""] * (chunk.bos or chunk.eos)
        for number, part in enumerate(parts, 1):
            bos, eos = chunk.bos and number == 1, chunk.eos and number == len(parts)
            self._outbox.put(replace(chunk, part=part, mime=self._output, bos=bos, eos=eos))
        return None

    def close(self) -> None:
        """No barge-in can come any more, so no reply waits for the consumer."""
        for segment, reply in list(self._replies.items()):
            error = None if reply.received else BROKEN
            self._end(segment, Chunk(reply.id, "model", "assistant", eos=True, error=error, segment=segment))

    def _end(self, segment: int, eos: Chunk) -> None:
        reply = self._replies.pop(segment)
        if reply.alarm:
            reply.alarm.clear()
        if reply.text and eos.error != INTERRUPTED:
            self._remember(Message("model", reply.text))
        self._route(eos)

    def _on_audio(self, segment: int, pcm: bytes) -> None:
        if reply := self._replies.get(segment):
            if (bos := not reply.size) and (response := self._responses.get(segment)):
                response.voiced = True
            reply.size += len(pcm)
            self._route(Chunk(reply.id, "model", "assistant", pcm, self._pcm, bos, segment=segment))

    def _on_received(self, segment: int, samples: int) -> None:
        if (reply := self._replies.get(segment)) is None:
            return self._line.retire(segment)
        reply.received = True
        if reply.writing:
            reply.alarm = Alarm(self._line)
            reply.alarm.set(_TEXT_LAG_S, lambda: self._responses.text(segment, None, "", done=True))
        bos = not reply.size
        return self._route(Chunk(reply.id, "model", "assistant", b"", self._pcm, bos, True, segment=segment))

    def _on_read(self, chunk: Chunk) -> None:
        if not isinstance(chunk.part, bytes) or not (reply := self._replies.get(chunk.segment or 0)):
            return
        reply.read_from = reply.read_from or time.monotonic()
        reply.read_s += len(chunk.part) * self._byte_s
        if chunk.eos:
            reply.read = True
            self._admit(chunk.segment or 0, reply)

    def _admit(self, segment: int, reply: _Reply) -> None:
        if reply.read and not reply.writing:
            self._line.admit(segment)

    def _on_ended(self, ended: Ended) -> None:
        """Ahead of the conversation's handlers, which end the route."""
        self._broken = ended.segment if ended.outcome == "broken" else 0
        self._ending = self._replies.get(ended.segment)

    def _heard_ms(self, ended: Ended) -> int | None:
        """What the consumer has read of a reply, or as much of that as there was time to play."""
        if (reply := self._ending) is None or not reply.size:
            return None
        seconds = min(reply.size / 2 / self._rate, time.monotonic() - (reply.read_from or math.inf))
        return int(1000 * max(0, min(seconds, reply.read_s) if self._byte_s else seconds))

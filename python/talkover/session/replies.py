"""An engine's replies on their way to the device: audio into playout, captions as marks in it."""

import time
from typing import Protocol

from talkover import metrics
from talkover._core import Ended
from talkover.engines.base import Message
from talkover.session.parties import Front, Packet
from talkover.session.timeline import RATE, Timeline
from talkover.stream.chunk import INTERRUPTED, Chunk, pcm_rate
from talkover.stream.line import Line
from talkover.stream.text import Sentences

_FIRST_OWN_SEGMENT = 1 << 31
"""The shard numbers a provider's replies from 1."""
_FRAME = RATE // 10
"""Samples in the longest frame. A mark follows a whole frame, so one that must lead goes this early."""
_END = (1 << 64) - 1


class Reply:
    __slots__ = (
        "captions", "complete", "cut", "marked", "opened_at", "own", "retired", "samples", "segment",
        "sent", "sentences", "text_done", "timeline", "turn",
    )  # fmt: skip

    def __init__(self, segment: int, own: bool, aligned: bool) -> None:
        self.segment = segment
        self.own = own
        """Its audio comes through Python."""
        self.turn: bytes | None = None
        """Set once it may play."""
        self.timeline = Timeline(aligned)
        self.sentences = Sentences()
        self.captions: list[tuple[int, int, str]] = []
        """Where each begins and ends in the text, and its words."""
        self.cut = 0
        """Where the last caption ends."""
        self.marked = 0
        self.samples = 0.0
        self.text_done = False
        self.complete = False
        """All of its audio has come."""
        self.retired = False
        self.opened_at: float | None = time.monotonic()
        """Until its first audio."""
        self.sent: int | None = None
        """Samples that went to the device, once playout is through with it."""


class Owner(Protocol):
    def on_new_reply(self, reply: Reply) -> None: ...
    def on_reply_ended(self, reply: Reply) -> None: ...
    def changed(self) -> None: ...
    def record(self, message: Message) -> None: ...


class Replies:
    """With `text_first` each caption precedes its audio, and the owner ends the turn. Without, each
    follows its audio, and an ending follows each reply. A front's `subtitles` precede if they are
    known in time, and hold no audio back."""

    def __init__(self, line: Line, front: Front, owner: Owner, *, aligned: bool, text_first: bool) -> None:
        self._line = line
        self._front = front
        self._owner = owner
        self._aligned = aligned
        self._text_first = text_first
        self._leading = text_first or front.subtitles
        self._routes: dict[str, Reply] = {}
        self._segments: dict[int, Reply] = {}
        self._next_segment = _FIRST_OWN_SEGMENT
        line.on_received = self._on_received
        line.ended_handlers.append(self._on_ended)
        line.hold_replies(text_first)

    def __bool__(self) -> bool:
        """Some reply is arriving, waiting or playing."""
        return bool(self._segments)

    def play(self, reply: Reply, turn: bytes) -> None:
        reply.turn = turn
        self._mark(reply)

    def waiting(self) -> list[Reply]:
        """Those that nobody has played or dropped yet."""
        return [reply for reply in self._segments.values() if reply.turn is None]

    def drop(self, reply: Reply) -> None:
        self._line.retire(reply.segment)

    def disown(self) -> None:
        """Their turn is over, so nothing more is sent for any of them."""
        for reply in self._segments.values():
            reply.turn = None

    def own(self) -> list[Reply]:
        """Those that come through Python."""
        return [reply for reply in self._segments.values() if reply.own]

    def retire_own(self) -> None:
        """Cut what came through Python. The shard cuts a provider's replies by itself."""
        for reply in self.own():
            self.drop(reply)

    def take(self, chunk: Chunk) -> None:
        reply = self._routes.get(chunk.stream_id) or self._open(chunk)
        part = chunk.part
        if chunk.eos and part is None:
            del self._routes[chunk.stream_id]
        if reply.segment not in self._segments:
            return
        if isinstance(part, bytes) and reply.opened_at is not None:
            metrics.voicing.observe(time.monotonic() - reply.opened_at)
            reply.opened_at = None
        if isinstance(part, str):
            self._add_text(reply, part, chunk.eos and not self._aligned)
        elif part and reply.own:
            rate = pcm_rate(chunk.mime)
            self._line.play(reply.segment, part, rate)
            reply.samples += len(part) * RATE / (2 * rate)
        if not (chunk.eos and part is None and reply.own):
            return
        if chunk.error == INTERRUPTED:
            self.drop(reply)
        else:
            reply.complete = True
            self._add_text(reply, "", done=True)
            self._line.close_segment(reply.segment)
            self._owner.changed()

    def _open(self, chunk: Chunk) -> Reply:
        if (segment := chunk.segment) is None:
            segment = self._next_segment = self._next_segment + 1
            self._line.open_segment(segment)
        reply = Reply(segment, chunk.segment is None, self._aligned)
        self._routes[chunk.stream_id] = self._segments[segment] = reply
        self._owner.on_new_reply(reply)
        return reply

    def _add_text(self, reply: Reply, text: str, done: bool) -> None:
        reply.timeline.add(text, int(reply.samples))
        # An aligned piece's audio follows at once, so its caption cannot wait for the sentence's end.
        pieces = [text] if self._aligned and self._leading else reply.sentences.feed(text)
        if done:
            reply.text_done = True
            pieces.append(reply.sentences.flush())
        for piece in pieces:
            start, reply.cut = reply.cut, reply.cut + len(piece.encode(errors="replace"))
            if words := piece.strip():
                reply.captions.append((start, reply.cut, words))
        if done or len(reply.captions) > reply.marked:
            self._mark(reply)

    def _on_received(self, segment: int, samples: int) -> None:
        if reply := self._segments.get(segment):
            reply.samples, reply.complete = samples, True
            self._mark(reply)
            self._owner.changed()

    def _mark(self, reply: Reply) -> None:
        """Put new captions into playout. Once the reply's length is known, put all in their true places."""
        if (turn := reply.turn) is None:
            return
        for number in range(reply.marked, len(reply.captions)):
            self._front.replying(turn, reply.captions[number][2], number == 0)
        first, reply.marked = reply.marked, len(reply.captions)
        whole = reply.complete and reply.text_done
        if whole:
            reply.timeline.pin(int(reply.samples))
            first = 0
        marks: list[tuple[int, Packet]] = [
            (self._place(reply, start, end), self._front.caption(turn, words))
            for start, end, words in reply.captions[first:]
        ]
        if whole and not self._text_first:
            marks.append((_END, self._front.ending(turn)))
        if marks:
            self._line.mark(reply.segment, first, marks)
        if self._text_first and (
            self._front.subtitles or reply.captions or reply.text_done or reply.complete
        ):
            self._line.admit(reply.segment)

    def _place(self, reply: Reply, start: int, end: int) -> int:
        if not self._leading:
            return reply.timeline.sample_at(end)
        timed = self._aligned or (self._front.subtitles and start)
        return max(0, reply.timeline.sample_at(start) - _FRAME) if timed else 0

    def _on_ended(self, ended: Ended) -> None:
        if (reply := self._segments.pop(ended.segment, None)) is None:
            return
        reply.sent = ended.sent
        metrics.replies[ended.outcome].inc()
        played, reply.retired = ended.outcome == "played", ended.outcome == "retired"
        heard = reply.timeline.text.decode() if played else reply.timeline.heard(ended.sent, ended.received)
        if ended.sent and heard.strip():
            self._owner.record(Message("model", heard.strip(), interrupted=not played))
        if reply.turn is not None and (played or (ended.sent and not self._text_first)):
            self._send_rest(reply, reply.turn, ended.marks, heard)
        self._owner.on_reply_ended(reply)
        self._owner.changed()

    def _send_rest(self, reply: Reply, turn: bytes, fired: int, heard: str) -> None:
        """Send what was heard and had no mark yet, or had one that playout never reached."""
        if fired > len(reply.captions):
            return
        start = reply.captions[fired - 1][1] if fired else 0
        sentences = Sentences()
        for piece in [*sentences.feed(heard.encode()[start:].decode()), sentences.flush()]:
            if words := piece.strip():
                self._line.send(*self._front.caption(turn, words))
        if not self._text_first:
            self._line.send(*self._front.ending(turn))

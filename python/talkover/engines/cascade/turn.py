"""One turn of the user's: its audio goes to recognition, and a reply is drafted during each pause."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from talkover.engines.cascade.backchannel import is_backchannel
from talkover.engines.cascade.call import Call
from talkover.engines.cascade.flow import Pipe, only, route_id
from talkover.engines.cascade.reply import Reply
from talkover.errors import InputError, TalkoverError
from talkover.stream.chunk import INTERRUPTED, TEXT, Chunk, pcm_rate

MAX_TURN = 120
"""Seconds of speech in one turn: 3.8 MB. What follows is left out, and reported."""
SAMPLE = 0.7
"""Seconds after it was noticed at which speech over a reply is recognised as far as it has come. That is
more than a back-channel lasts, and leaves recognition half a second before the reply would resume."""


@dataclass(slots=True)
class _Utterance:
    route: str = field(default_factory=route_id)
    audio: Pipe = field(default_factory=Pipe)
    texts: dict[str, str] = field(default_factory=dict)
    """The latest hypothesis of each route that the recognizer has opened."""


class Turn:
    """One transcript route. Speech that resumes before the text is final still belongs to it.

    Nothing comes out until it is announced, which it does by itself on words that are no back-channel.
    `on_begin` is called just before the BOS. `on_end` gets the reply, if one is due, just before the EOS,
    and is not called for a dropped turn.
    """

    def __init__(
        self, call: Call, on_begin: Callable[[], None], on_end: Callable[[Reply | None], None]
    ) -> None:
        self._call = call
        self._on_begin = on_begin
        self._on_end = on_end
        self._route = route_id()
        self._utterances: list[_Utterance] = []
        self._open: _Utterance | None = None
        self._recognizing: dict[str, asyncio.Task[None]] = {}
        self._draft: Reply | None = None
        self._error: TalkoverError | None = None
        self._seconds = 0.0
        self._paused = self._over = self._announced = False
        self._opening: list[bytes] | None = []
        """The audio of a turn that is not announced, until it has been sampled."""
        self._sampling: asyncio.Task[None] | None = None
        self._cutting: asyncio.Task[None] | None = None
        self.spoken = False
        """The user has finished, and only recognition is awaited."""

    def announce(self) -> None:
        if self._announced:
            return
        self._announced, self._opening = True, None
        self._on_begin()
        self._call.listener.on_chunk(Chunk(self._route, "user", "transcript", bos=True))
        if playback := self._call.brief.playback:
            playback.judged()
            if playback.is_playing:
                self._cutting = self._call.spawn(playback.stopped())

    def hear(self, chunk: Chunk) -> None:
        assert isinstance(chunk.part, bytes)
        self.spoken = self._paused = False
        self.discard_draft()
        if self._seconds > MAX_TURN or self._error:
            return
        if self._open is None:
            self._open = utterance = _Utterance()
            self._utterances.append(utterance)
            utterance.audio.put(Chunk(utterance.route, "user", bos=True))
            self._recognizing[utterance.route] = self._call.spawn(self._recognize(utterance))
        self._open.audio.put(replace(chunk, stream_id=self._open.route, bos=False, eos=False))
        self._seconds += len(chunk.part) / 2 / pcm_rate(chunk.mime)
        if self._seconds > MAX_TURN:
            self._call.listener.on_error(InputError(f"only the first {MAX_TURN} s of an utterance are heard"))
        if (opening := self._opening) is not None:
            opening.append(chunk.part)
            if sum(map(len, opening[1:])) >= SAMPLE * 2 * pcm_rate(chunk.mime):
                whole = replace(chunk, part=b"".join(opening), bos=True, eos=True)
                self._opening, self._sampling = None, self._call.spawn(self._sample(whole))

    def pause(self) -> None:
        if self._open and not self._paused:
            self._paused = True
            self._open.audio.put(Chunk(self._open.route, "user"))

    def end(self) -> None:
        self.spoken = True
        if self._open:
            self._open.audio.put(Chunk(self._open.route, "user", eos=True))
            self._open.audio.close()
            self._open = None
        self._conclude()

    def drop(self) -> None:
        self._over = True
        self.discard_draft()
        self._stop_sampling()
        for task in self._recognizing.values():
            task.cancel()
        if self._announced:
            self._call.listener.on_chunk(
                Chunk(self._route, "user", "transcript", eos=True, error=INTERRUPTED)
            )

    def discard_draft(self) -> None:
        if self._draft:
            self._draft.discard()
            self._draft = None

    def _text(self) -> str:
        return " ".join(filter(None, (text.strip() for u in self._utterances for text in u.texts.values())))

    def _reply_to(self, text: str) -> Reply:
        if not (self._draft and self._draft.answers(text)):
            self.discard_draft()
            self._draft = Reply(self._call, text)
        return self._draft

    def _recognizer(self, audio: AsyncIterable[Chunk]) -> aclosing[AsyncGenerator[Chunk, None]]:
        brief = self._call.brief if self._announced else replace(self._call.brief, overlapping=True)
        return aclosing(self._call.stages.run("recognizer", brief, audio))

    def _stop_sampling(self) -> None:
        if self._sampling:
            self._sampling.cancel()

    async def _sample(self, audio: Chunk) -> None:
        with suppress(TalkoverError):  # the recognition of the whole utterance reports it
            async with self._recognizer(only(audio)) as output:
                async for chunk in output:
                    if isinstance(chunk.part, str) and not is_backchannel(chunk.part):
                        self.announce()

    async def _recognize(self, utterance: _Utterance) -> None:
        try:
            async with self._recognizer(utterance.audio) as output:
                async for chunk in output:
                    if chunk.part and isinstance(chunk.part, str) and not self._over:
                        utterance.texts[chunk.stream_id] = chunk.part
                        if not (self._announced or is_backchannel(self._text())):
                            self.announce()
                        if (
                            self._cutting
                        ):  # a reply is drafted from the history, and the turn follows it there
                            await asyncio.shield(self._cutting)
                        self._guess(final=chunk.eos)
        except TalkoverError as error:
            self._error = error
            self._call.listener.on_error(error)
        del self._recognizing[utterance.route]
        self._conclude()

    def _guess(self, final: bool) -> None:
        if self._announced and (text := self._text()):
            if self._paused and len(self._recognizing) == 1 and self._call.brief.answers:
                self._reply_to(text).start()
            if not (final and self.spoken):
                self._call.listener.on_chunk(Chunk(self._route, "user", "transcript", text, TEXT))

    def _conclude(self) -> None:
        if self._over or self._recognizing or not self.spoken:
            return
        self._over = True
        self._stop_sampling()
        if not self._announced:
            self._on_end(None)
            if playback := self._call.brief.playback:
                playback.judged()
            return
        text = self._text()
        if self._error or not text or not self._call.brief.answers:
            self.discard_draft()
            self._on_end(None)
        else:
            self._on_end(self._reply_to(text))
        error = str(self._error) if self._error else None
        self._call.listener.on_chunk(
            Chunk(self._route, "user", "transcript", text, TEXT, eos=True, error=error)
        )

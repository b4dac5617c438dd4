"""Turn-taking: who speaks now, and which replies are still wanted."""

import asyncio
from collections import deque
from contextlib import aclosing

from talkover.engines.base import Conversation
from talkover.engines.cascade.audio import MIME
from talkover.engines.cascade.call import Call
from talkover.engines.cascade.flow import Pipe, stop
from talkover.engines.cascade.reply import Reply
from talkover.engines.cascade.turn import Turn
from talkover.errors import InputError, TalkoverError
from talkover.stream.chunk import Chunk

MAX_REPLIES = 64
"""Replies under way or waiting their turn. Far more than anyone would sit through."""


class CascadeConversation(Conversation):
    """Replies are spoken in the order asked for. The user's words, or `interrupt`, drop them all."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._mic = Pipe()
        self._mic.close()
        self._listening: asyncio.Task[None] | None = None
        self._turn: Turn | None = None
        self._replies: deque[Reply] = deque()
        self._closed = False

    async def start(self) -> None:
        if not self._call.brief.turns:
            self._open_mic()

    def on_mic(self, pcm: bytes) -> None:
        self.hear(Chunk("microphone", "user", part=pcm, mime=MIME))

    def hear(self, chunk: Chunk) -> None:
        self._mic.put(chunk)

    def begin_utterance(self) -> None:
        if self._call.brief.turns and not self._closed:
            self._mic.close()
            self.interrupt()
            self._turn = Turn(self._call, self._drop_replies, self._turn_ended)
            self._open_mic()

    def end_utterance(self) -> None:
        if self._call.brief.turns:
            self._mic.close()

    def ask(self, text: str) -> None:
        self._queue(Reply(self._call, text))

    def say(self, text: str) -> None:
        self._queue(Reply(self._call, text, verbatim=True))

    def interrupt(self) -> None:
        self._drop_replies()
        if (turn := self._turn) and (turn.spoken or self._mic.closed):
            self._turn = None
            if self._listening and self._call.brief.turns:
                self._listening.cancel()
            turn.drop()

    def talked_over(self) -> None:
        self._drop_replies()
        if self._turn:
            self._turn.announce()

    def tools_changed(self) -> None:
        if self._turn:
            self._turn.discard_draft()

    async def drain(self) -> None:
        """No more audio will come: wait until all that was heard has been answered."""
        self._mic.close()
        while self._call.tasks:
            done, _ = await asyncio.wait(self._call.tasks)
            for task in done:
                if not task.cancelled():
                    task.result()

    async def aclose(self) -> None:
        self._closed = True
        self._mic.close()
        self._turn = None
        while self._replies:
            self._replies.pop().discard()
        await stop(self._call.tasks - {asyncio.current_task()})

    def _open_mic(self) -> None:
        self._mic = Pipe()
        self._listening = self._call.spawn(self._listen(self._mic, self._turn))

    async def _listen(self, mic: Pipe, marked: Turn | None) -> None:
        """Follow the detector. Within a turn that the session has `marked`, an end is only a pause."""
        try:
            if marked:
                marked.announce()
            async with aclosing(self._call.stages.run("detector", self._call.brief, mic)) as speech:
                async for chunk in speech:
                    self._follow(chunk, marked)
        except TalkoverError as error:
            mic.close()
            self.interrupt()
            self._closed = True
            self._call.listener.on_closed(error)
            return
        if self._turn:
            self._turn.end()

    def _follow(self, chunk: Chunk, marked: Turn | None) -> None:
        if chunk.bos and not marked and self._turn is None:
            self._turn = Turn(self._call, self._drop_replies, self._turn_ended)
        if (turn := self._turn) is None:
            return
        playback = self._call.brief.playback
        if playback is None or not (self._replies or playback.is_playing):
            turn.announce()
        if chunk.part:
            turn.hear(chunk)
        if chunk.eos and not marked:
            turn.end()
        elif chunk.eos or not (chunk.part or chunk.bos):
            turn.pause()

    def _turn_ended(self, reply: Reply | None) -> None:
        self._turn = None
        if reply:
            self._queue(reply)

    def _queue(self, reply: Reply) -> None:
        if self._closed:
            reply.discard()
        elif len(self._replies) == MAX_REPLIES:
            error = InputError(f"at most {MAX_REPLIES} replies may wait to be spoken")
            self._call.listener.on_error(error)
            reply.stop(str(error))
        else:
            self._replies.append(reply)
            self._replies[0].release(self._reply_ended)

    def _reply_ended(self) -> None:
        self._replies.popleft()
        if self._replies:
            self._replies[0].release(self._reply_ended)

    def _drop_replies(self) -> None:
        replies, self._replies = self._replies, deque()
        for reply in replies:
            reply.stop()

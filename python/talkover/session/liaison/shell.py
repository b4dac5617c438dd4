"""Speech shell: the engine only hears and speaks, and the agent has every word."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from talkover.agent.job import Job
from talkover.agent.observations import MAX_TEXT
from talkover.engines.base import Brief, Engine, NoTools
from talkover.errors import ConfigError, ProviderError
from talkover.session.desk import Desk
from talkover.session.liaison import instructions
from talkover.session.liaison.base import Liaison
from talkover.session.liaison.deliveries import TRIES
from talkover.session.liaison.floor import Attempt
from talkover.session.liaison.script import Script
from talkover.stream.line import Alarm
from talkover.stream.text import Speakable

if TYPE_CHECKING:
    from talkover.session.base import Session


class SpeechShell(Liaison):
    """The agent's sentences are voiced as they come, each batch while the one before still plays."""

    def __init__(self, session: "Session", desk: Desk) -> None:
        super().__init__(session, desk)
        self._script = Script()
        self._lull = Alarm(session.line)
        self._said: list[tuple[Attempt, str]] = []
        """What the engine was given and playout is not through with, oldest first."""
        self._begun = False
        """The user has heard some of the answer that is being spoken."""
        self._failures = 0
        self._work: asyncio.Task[None] | None = None

    @staticmethod
    def check(engine: Engine) -> None:
        if not engine.relays:
            raise ConfigError("this engine cannot keep its own answers back, so it cannot be a speech shell")

    @property
    def owes_reply(self) -> bool:
        return super().owes_reply or self.job is not None or self._work is not None

    def rebrief(self, brief: Brief) -> Brief:
        brief = super().rebrief(brief)
        return replace(brief, answers=False, tools=NoTools(), instructions=instructions.SPEECH_SHELL)

    def close(self) -> None:
        if self._work is not None:
            self._work.cancel()
        self._lull.clear()
        self._review(hung_up=True)
        unheard = self._script.take_all()
        if self.job is not None:
            self.job.output = unheard + self.job.output
        elif Speakable().clean(unheard):
            self.desk.keep(self.session.npcid, unheard.strip())
        super().close()

    def on_request(self, text: str) -> None:
        if self.job is not None:
            return self.job.amend(text)
        history, left = list(self.session.brief.history), text
        while history and history[-1].role == "user" and left.endswith(history[-1].text):
            left = left.removesuffix(history.pop().text).rstrip()
        self.desk.start(self.new_task(text, history), self.session)
        return None

    def adopt(self, job: Job) -> None:
        super().adopt(job)
        self.on_output(job)

    def on_output(self, job: Job) -> None:
        text, job.output = job.output, ""
        if job.task.conclusion is None:
            self._script.write(text)
            self._lull.set(self._script.patience_s, self._flush)
            self._speak()

    def on_progress(self, job: Job, speak: bool) -> None:
        if speak:
            self._script.add(job.state.speech)
            self._speak()

    def on_end(self, job: Job) -> None:
        super().on_end(job)
        self.desk.heard(job.task.id)
        self._lull.clear()
        self._script.add(job.state.speech)
        self._speak()

    def _flush(self) -> None:
        self._script.flush()
        self._speak()

    def _speak(self) -> None:
        if self._work is None and (self._script or self.job is None):
            self._work = self.session.line.spawn(self._speak_all())

    async def _speak_all(self) -> None:
        floor = self.floor
        while self._script or self._said:
            await floor.until(self._has_news)
            if self._script:
                text = self._script.take(MAX_TEXT)
                attempt = floor.take()
                self._said.append((attempt, text))
                self.session.conversation.say(text)
                await floor.await_reply(attempt)
        self._work, self._begun = None, False
        if self.job is None:
            self.show_busy(None)
            self.session.settle()

    def _has_news(self) -> bool:
        """There is something to say and room to say it, or there is nothing left to wait for."""
        self._review()
        if not self._script:
            if self.job is None and len(self._said) <= 1:
                self.show_busy(None)  # ahead of the last reply's end, which then ends the whole answer
            return not self._said
        if not self._said:
            return self.floor.is_free
        return self.floor.is_quiet and all(attempt.received and attempt.replies for attempt, _ in self._said)

    def _review(self, hung_up: bool = False) -> None:
        """Settle what playout is through with: what nobody heard is said again, unless its start was cut."""
        unheard = []
        while self._said and (hung_up or self._said[0][0].over):
            attempt, text = self._said.pop(0)
            cut = hung_up or self.floor.was_interrupted(attempt)
            stopped_early = not attempt.heard or any(reply.retired for reply in attempt.replies)
            self._begun |= attempt.heard
            if cut and stopped_early and self._begun:
                self._said.clear()
                self._script.clear()
                self._begun = False
            elif attempt.heard:
                self._failures = 0
            elif cut or self._may_retry():
                unheard.append(text)
        self._script.put_back(unheard)

    def _may_retry(self) -> bool:
        self._failures = (self._failures + 1) % TRIES
        if not self._failures:
            self.session.on_error(ProviderError("the engine did not voice the agent's text"))
        return self._failures > 0

"""Results on their way to the user's ears, one delivery at a time."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from talkover.agent.observations import MAX_TEXT, Observation, with_results
from talkover.agent.task_config import TaskConfig
from talkover.errors import ProviderError
from talkover.session.desk import Desk
from talkover.session.liaison.floor import Attempt, Floor
from talkover.session.liaison.trigger import TRIGGER_WORDS

if TYPE_CHECKING:
    from talkover.session.base import Session

TRIES = 2
"""At a delivery whose audio does not start."""
_LEAD_IN = 6400
"""Samples: the 0.4 s of silence that open a model's reply. Speech held back by a trigger often cuts there."""
_STOCK = TaskConfig()


@dataclass(slots=True, eq=False)
class Question:
    """What the user said that started a task."""

    id: str | None
    """Its transcript route. None for typed text, and once the provider has forgotten it."""
    text: str = ""
    tasks: dict[str, Observation] = field(default_factory=dict)
    """The latest of each, as the model is to see it."""


@dataclass(slots=True)
class _Pending:
    seen: Observation
    question: Question | None
    failures: int = 0

    @property
    def speech(self) -> str:
        seen = self.seen
        return seen.speech or (_STOCK.announcement(seen.status) if seen.terminal else "")


class Deliveries:
    def __init__(self, session: "Session", floor: Floor, desk: Desk) -> None:
        self._session = session
        self._floor = floor
        self._desk = desk
        self._plan = desk.plan
        self._pending: dict[str, _Pending] = {}
        self._attempt: tuple[Attempt, list[_Pending]] | None = None
        self._work: asyncio.Task[None] | None = None
        self._prompted_at: int | None = None
        self.prompts = 0
        """Rounds that these deliveries have added to the provider's conversation."""

    @property
    def prompted_last(self) -> bool:
        """The model's latest input is a trigger, and not the user."""
        return self._prompted_at == self._session.gate.interruptions

    def request(self, seen: Observation, question: Question | None = None) -> None:
        """Have it spoken at the next free moment, in place of anything older of its task."""
        self._pending[seen.task_id] = _Pending(seen, question)
        if self._work is None:
            self._work = self._session.line.spawn(self._deliver_all())

    def close(self) -> None:
        if self._work is not None:
            self._work.cancel()
        if self._attempt is not None and self._attempt[0].heard:
            self._delivered(self._attempt[1])

    async def _deliver_all(self) -> None:
        while self._pending:
            await self._floor.until(lambda: self._floor.is_free)
            await self._deliver(self._next_batch())
            self._session.settle()
        self._work = None

    def _next_batch(self) -> list[_Pending]:
        """The oldest, with those that can go out in the same breath."""
        first, *rest = self._pending.values()
        batch, length = [first], len(first.speech)
        for pending in rest:
            length += 1 + len(pending.speech)
            if length > MAX_TEXT or self._wants_model(pending) != self._wants_model(first):
                break
            if not self._wants_model(first) or pending.question is first.question:
                batch.append(pending)
        return batch

    def _wants_model(self, pending: _Pending) -> bool:
        """The model is to put it in its own words."""
        as_set = self._plan.delivery == "trigger_audio" and not pending.failures
        return pending.question is not None and (as_set or not pending.seen.speech)

    async def _deliver(self, batch: list[_Pending]) -> None:
        conversation, floor = self._session.conversation, self._floor
        attached = await self._attach(batch)
        phrased, question = self._wants_model(batch[0]), batch[0].question
        asked = phrased and self._session.engine.reads_text
        if triggered := phrased and attached and not asked:
            await floor.until(lambda: not floor.is_free, self._plan.config.activation_delay_ms / 1000)
        if not floor.is_free or any(self._pending.get(each.seen.task_id) is not each for each in batch):
            return
        attempt = floor.take()
        self._attempt = (attempt, batch)
        if asked or triggered:
            self._prompted_at = attempt.interruptions
            self.prompts += 1
        if asked and question:
            conversation.ask(f"{with_results(question.text, question.tasks.values())}\n\n{TRIGGER_WORDS}")
        elif triggered:
            attempt.lead_in = _LEAD_IN
            await self._play_trigger()
        else:
            conversation.say("\n".join(pending.speech for pending in batch))
        await floor.await_reply(attempt)
        await floor.until(lambda: attempt.over)
        self._attempt = None
        if attempt.heard:
            self._delivered(batch)
        elif not floor.was_interrupted(attempt):
            self._failed(batch)

    async def _attach(self, batch: list[_Pending]) -> bool:
        """Put the results under their questions, and say whether the provider has them all."""
        for pending in batch:
            if pending.question is not None:
                pending.question.tasks[pending.seen.task_id] = pending.seen
        attached = True
        for question in dict.fromkeys(pending.question for pending in batch):
            if question is None or question.id is None:
                attached = False
            else:
                text = with_results(question.text, question.tasks.values())
                attached &= await self._session.conversation.rewrite(question.id, text)
        return attached

    async def _play_trigger(self) -> None:
        capacity = self._plan.config.max_deferred_input_audio_bytes
        await self._session.conversation.play_trigger(self._plan.trigger, capacity)
        self._session.await_microphone()

    def _delivered(self, batch: list[_Pending]) -> None:
        for pending in batch:
            self._forget(pending)
            if pending.seen.terminal:
                self._desk.heard(pending.seen.task_id)

    def _failed(self, batch: list[_Pending]) -> None:
        for pending in batch:
            pending.failures += 1
        if lost := [pending for pending in batch if pending.failures >= TRIES]:
            for pending in lost:
                self._forget(pending)
            self._session.on_error(ProviderError("the engine did not voice a result; the next call gets it"))

    def _forget(self, pending: _Pending) -> None:
        if self._pending.get(pending.seen.task_id) is pending:
            del self._pending[pending.seen.task_id]

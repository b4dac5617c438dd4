"""The turn-taking modes. `tables.py` says what happens when; this is what each step does."""

import secrets
import time
from dataclasses import dataclass, field

from talkover.errors import TalkoverError
from talkover.session.base import MAX_TEXT, Session
from talkover.session.gate import Hold
from talkover.session.parties import Caller, Front, SessionSettings, Wishes
from talkover.session.replies import Reply
from talkover.session.tables import Event, State, Table
from talkover.stream.line import Alarm, Line

ECHO_CANCELLER_S = 1.0
"""A device that opens the next turn within this of the last one's stop means to listen during the reply."""
UNHEARD_S = 4.0
"""How long an engine that has all the audio may take to notice speech in it. Then there was none."""
UNANSWERED_S = 45.0
"""How long a reply may take to begin. Clients give up after 60 s."""
_ENDED_TURNS = 64
"""Ids that are remembered, so that their stragglers open no turn."""
_OVER = (State.NEW, State.DONE, State.CUT)


@dataclass(slots=True)
class _Turn:
    id: bytes
    state: State = State.NEW
    text: str | None = None
    """Typed or dictated. None for speech."""
    dictated: bool = False
    interrupts: bool = False
    submitted_at: float = 0.0
    hearing: bool = False
    """The engine has an utterance open."""
    transcripts: list[str] = field(default_factory=list)
    """What it has made of the speech. A blank one was nothing."""
    prompted: int = 0
    relayed: bool = False
    """The liaison answers it, and not the engine's model."""


class TurnSession(Session):
    """At most one turn has the microphone, and at most one has the engine. In vad they can differ."""

    def __init__(
        self,
        line: Line,
        front: Front,
        caller: Caller,
        wishes: Wishes,
        settings: SessionSettings,
        table: Table,
    ) -> None:
        self._table = table
        self._turns: dict[bytes, _Turn] = {}
        self._mic: _Turn | None = None
        self._current: _Turn | None = None
        self._probe = 0
        self._patience = Alarm(line)
        super().__init__(line, front, caller, wishes, settings, turns=True)
        line.on_speech = self._on_detector
        line.on_drained = self._on_drained

    @property
    def turn(self) -> bytes | None:
        return self._current.id if self._current else None

    @property
    def may_speak(self) -> bool:
        return self._current is None or self._current.relayed

    def open_turn(self) -> None:
        """Between the device's turns the gateway speaks under an id of its own."""
        if self._current is None:
            turn_id = secrets.token_hex(4).encode()
            self._engage(_Turn(turn_id, State.ANSWERING, "", submitted_at=time.monotonic(), relayed=True))

    def settle(self) -> None:
        if (turn := self._current) and turn.relayed:
            self._await_answer(turn)

    def take(self, turn_id: bytes, event: Event, text: str = "", interrupt: bool = False) -> None:
        """An event from the device."""
        turn = self._turns.get(turn_id) or _Turn(turn_id)
        if turn.state in _OVER and event in self._table[turn.state]:
            turn = _Turn(turn_id, turn.state)
        turn.interrupts = interrupt
        self._step(turn, event, text)
        if event is Event.AUDIO and turn is not self._mic:
            self.line.ignore(turn_id)

    def interrupt(self) -> None:
        if self._current is not None:
            self._step(self._current, Event.CANCEL)

    def switch(self, table: Table) -> None:
        """Go on in another turn-taking mode. Open turns are cancelled."""
        if table is not self._table:
            self._cancel_all()
            self._turns.clear()
            self._table = table

    def _cancel_all(self) -> None:
        for turn in (self._current, self._mic):
            if turn is not None:
                self._step(turn, Event.CANCEL)

    def _leave(self) -> None:
        self._patience.clear()
        super()._leave()

    def _step(self, turn: _Turn, event: Event, text: str = "") -> None:
        if (step := self._table[turn.state].get(event)) is None:
            return
        turn.state, actions = step
        self._turns.pop(turn.id, None)
        self._turns[turn.id] = turn
        if len(self._turns) > _ENDED_TURNS:
            del self._turns[next(id for id, old in self._turns.items() if old.state in _OVER)]
        for action in actions:
            if action in ("type", "dictate"):
                turn.text, turn.dictated = ((turn.text or "") + text)[: MAX_TEXT + 1], action == "dictate"
            else:
                getattr(self, f"_{action}")(turn)

    def _cancel(self, other: _Turn | None, turn: _Turn) -> None:
        if other is not None and other is not turn:
            self._step(other, Event.CANCEL)

    # The tables' actions

    def _supersede(self, turn: _Turn) -> None:
        self._cancel(self._current, turn)
        self._cancel(self._mic, turn)
        self.line.discard_mic()
        if turn.state not in _OVER:
            self._engage(turn)

    def _interrupt_if_meant(self, turn: _Turn) -> None:
        current = self._current
        if current and (turn.interrupts or time.monotonic() - current.submitted_at > ECHO_CANCELLER_S):
            self._cancel(current, turn)
            self.line.discard_mic()

    def _watch(self, turn: _Turn) -> None:
        self._cancel(self._mic, turn)
        self._mic = turn
        self.line.accept(turn.id)
        self.line.open_mic_for_utterance(self.settings.vad_silence_ms)
        self.front.listening(turn.id, "start")

    def _detecting(self, turn: _Turn) -> None:
        self._cancel(self._current, turn)
        self._engage(turn)
        self.front.listening(turn.id, "detecting")

    def _stopped(self, turn: _Turn) -> None:
        self.front.listening(turn.id, "stop")

    def _open_mic(self, turn: _Turn) -> None:
        self._mic = turn
        self.line.accept(turn.id)
        self.line.open_mic()

    def _close_mic(self, turn: _Turn) -> None:
        self._mic = None
        self.line.close_mic()
        self.line.accept(None)

    def _begin(self, turn: _Turn) -> None:
        self.conversation.begin_utterance()

    def _submit(self, turn: _Turn) -> None:
        turn.submitted_at = time.monotonic()
        if turn.text is None:
            self.conversation.end_utterance()
        # The answer comes after the reports of the replies just cut, so history is whole by then.
        self._probe += 1
        self.line.probe(self._probe)

    def _answer(self, turn: _Turn) -> None:
        if turn.text is None:
            self._prompt(turn)
            for reply in self.replies.waiting():
                self.replies.play(reply, turn.id)
            self._await_answer(turn)
        elif not (text := turn.text.strip()):
            self._step(turn, Event.ANSWERED)
        elif refusal := self.refusal(turn.text, turn.dictated):
            self._refuse(turn, refusal)
        elif not turn.dictated and not self.brief.answers:
            turn.relayed = True
            self.ask(text)
            self._await_answer(turn)
        else:
            self._patience.set(UNANSWERED_S, self._give_up)
            (self.conversation.say if turn.dictated else self.ask)(text)

    def _silence(self, turn: _Turn) -> None:
        self._current = None
        self.cut_replies()

    def _finish(self, turn: _Turn) -> None:
        if turn is self._current or self._current is None:
            self._current = None
            self._patience.clear()
            self.gate.release(Hold.ANSWER)
        self.front.finished(turn.id)
        self.changed()

    def _engage(self, turn: _Turn) -> None:
        self._current = turn
        self.line.burst(turn.id)

    # From the shard and the engine

    def _on_detector(self, speaking: bool) -> None:
        if self._mic is not None:
            self._step(self._mic, Event.SPEECH_BEGAN if speaking else Event.SPEECH_ENDED)

    def _on_drained(self, probe: int) -> None:
        if probe == self._probe and self._current is not None:
            self._step(self._current, Event.DELIVERED)

    def on_speech(self) -> None:
        if turn := self._current:
            turn.hearing = True
            self._await_answer(turn)

    def on_transcript(self, text: str) -> None:
        if (turn := self._current) and turn.text is None:
            turn.hearing = False
            turn.transcripts.append(text)
            self._prompt(turn)
            self._await_answer(turn)

    def on_reply(self, reply: Reply) -> None:
        turn = self._current
        if turn is not None and turn.state is State.ANSWERING:
            self._patience.clear()
            self.replies.play(reply, turn.id)
        elif turn is None or not any(turn.transcripts):
            self.replies.drop(reply)
        elif reply.own:
            # Its audio is not held, so the turn must be ready for it.
            self._step(turn, Event.DELIVERED)
        # Otherwise the provider took a pause for the end. If no more speech follows, this is the answer.

    def on_reply_ended(self, reply: Reply) -> None:
        turn = self._current
        if turn is None or reply.turn != turn.id or self.replies:
            return
        if turn.relayed or self.conversation.owes_reply or (reply.retired and turn.text is None):
            self._await_answer(turn)
        else:
            self._step(turn, Event.ANSWERED)

    def on_error(self, error: TalkoverError) -> None:
        super().on_error(error)
        turn = self._current
        if turn is None or turn.relayed or self.replies or self.conversation.owes_reply:
            return
        if turn.state is State.ANSWERING:
            self._patience.set(UNHEARD_S, lambda: self._step(turn, Event.CANCEL))

    def on_closed(self, error: TalkoverError | None) -> None:
        self._cancel_all()
        super().on_closed(error)

    def _prompt(self, turn: _Turn) -> None:
        if turn.state is State.ANSWERING and (self.brief.answers or not turn.hearing):
            text = " ".join(filter(None, turn.transcripts[turn.prompted :]))
            turn.prompted = len(turn.transcripts)
            if text:
                turn.relayed = not self.brief.answers
                self.heard(turn.id, text)

    def _await_answer(self, turn: _Turn) -> None:
        if turn.state is not State.ANSWERING or self.replies:
            return
        if turn.relayed and not turn.hearing:
            if self.liaise().owes_reply:
                # A task that takes longer is spoken in a turn of its own.
                self._patience.set(UNANSWERED_S, lambda: self._step(turn, Event.ANSWERED))
            else:
                self._step(turn, Event.ANSWERED)
        elif turn.hearing or self.conversation.owes_reply or any(turn.transcripts[-1:]):
            self._patience.set(UNANSWERED_S, self._give_up)
        elif turn.transcripts:
            self._step(turn, Event.ANSWERED)
        else:
            self._patience.set(UNHEARD_S, lambda: self._step(turn, Event.ANSWERED))

    def _give_up(self) -> None:
        if turn := self._current:
            self.front.failed(turn.id, "turn failed")
            self._step(turn, Event.CANCEL)

    def _refuse(self, turn: _Turn, reason: str) -> None:
        self.front.failed(turn.id, reason)
        self._step(turn, Event.ANSWERED)

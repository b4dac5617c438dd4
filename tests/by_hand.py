"""A call to Duplex in which the test writes the service's every event, and sees what the adapter emits."""

from talkover.engines.doubao.duplex import Duplex
from tests.calls import eventually, level

TRANSCRIPT = "conversation.item.input_audio_transcription."


class Tap:
    """Stands between the engine and the session of the latest call."""

    def __init__(self, monkeypatch):
        self.chunks, self.errors, self.usage, self.closed = [], [], [], []
        open_call = Duplex.open

        def tapped(engine, line, brief, listener):
            self._listener = listener
            return open_call(engine, line, brief, self)

        monkeypatch.setattr(Duplex, "open", tapped)

    def __getattr__(self, name):
        logs = {"on_chunk": "chunks", "on_error": "errors", "on_usage": "usage", "on_closed": "closed"}
        target = getattr(self._listener, name)
        if name not in logs:
            return target
        return lambda value: (getattr(self, logs[name]).append(value), target(value))

    def transcripts(self):
        return [chunk for chunk in self.chunks if chunk.label == "transcript"]

    def endings(self):
        """For each reply that has ended, the last part of its id and its error."""
        ends = [c for c in self.chunks if c.label == "assistant" and c.eos and c.part is None]
        return [(chunk.stream_id.rpartition(":")[2], chunk.error) for chunk in ends]


class ByHand:
    def __init__(self, gateway, sim, call, session, tap):
        self.gateway, self.sim, self.call, self.session, self.tap = gateway, sim, call, session, tap

    @classmethod
    async def place(cls, serve_duplex, place, monkeypatch, mode="duplex", **duplex):
        tap = Tap(monkeypatch)
        gateway, sim = await serve_duplex(sim={"automatic": False}, duplex=duplex, frame_ms=20)
        call = await place(gateway, mode=mode)
        return cls(gateway, sim, call, await sim.session(), tap)

    async def user(self, stage, item="q1", **fields):
        await self.session.emit(TRANSCRIPT + stage, item_id=item, **fields)

    async def text(self, reply, delta):
        await self._emit("text.delta", reply, delta=delta)

    async def text_done(self, reply, text=""):
        await self._emit("text.done", reply, text=text)

    async def start(self, reply):
        await self._emit("audio.started", reply, tts_type="default")

    async def audio(self, value, seconds, reply=None):
        await self.session.send_audio(level(value, seconds), **({"response_id": reply} if reply else {}))

    async def done(self, reply):
        await self._emit("audio.done", reply)

    async def reply(self, reply, text, value, seconds=0.2):
        await self.text(reply, text)
        await self.start(reply)
        await self.audio(value, seconds)
        await self.text_done(reply, text)
        await self.done(reply)

    async def settle(self):
        """Wait until the adapter has taken every event sent so far."""
        count = len(self.tap.usage)
        await self.session.emit("response.done", response={"usage": {"total_tokens": 1}})
        await eventually(lambda: len(self.tap.usage) > count)

    async def received(self, type):
        """The events of one type, once all that the adapter has sent so far has arrived."""
        await self.settle()
        await self.call.set_tools(self._new_tool())
        await self.session.expect("session.update")
        return self.session.received(type)

    def _new_tool(self):
        def tool():
            """Its registration makes the adapter send something."""

        tool.__name__ = f"tool_{len(self.session.events)}"
        return tool

    async def _emit(self, kind, reply, **fields):
        ids = {} if reply is None else {"response_id": reply}
        await self.session.emit(f"response.output_{kind}", **ids, **fields)

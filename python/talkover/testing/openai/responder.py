"""The simulated model's side of the conversation: a response, from `created` to `done`."""

import base64
import json
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from talkover.testing import voice
from talkover.testing.openai import wire
from talkover.testing.options import Failure
from talkover.testing.script import Call, Reply
from talkover.testing.session import Event

if TYPE_CHECKING:
    from talkover.testing.openai.session import OpenAISession

G711_RATE = 8000
USAGE = {"total_tokens": 30, "input_tokens": 20, "output_tokens": 10}


@dataclass
class Responder:
    """Unlike Doubao's, a cancelled response still sends all of its closing events."""

    session: "OpenAISession"
    id: str
    options: wire.Response
    cancelled: str = ""  # the reason
    output: list[Event] = field(default_factory=list)

    async def run(self, reply: Reply | Failure | None) -> None:
        session = self.session
        await session.emit("response.created", response=self._describe("in_progress"))
        if isinstance(reply, Reply):
            deadline = session.clock.now() + (session.timing.reply if reply.text else session.timing.call)
            while not self.cancelled and (left := deadline - session.clock.now()) > 0:
                await session.clock.sleep(min(left, session.timing.closed or left))
            if (reply.text or reply.audio or reply.seconds) and not self.cancelled:
                await self._speak(reply)
            for call in () if self.cancelled else reply.calls:
                await self._call(call)
        if self.cancelled:
            done = self._describe("cancelled", reason=self.cancelled)
        elif isinstance(reply, Failure):
            error = {"type": "server_error", "code": str(reply.value[0]), "message": reply.value[1]}
            done = self._describe("failed", error=error)
        else:
            done = self._describe("completed")
        await session.finish(self, done | {"usage": USAGE})

    def _describe(self, status: str, **details: object) -> Event:
        return {
            "id": self.id,
            "object": "realtime.response",
            "status": status,
            "status_details": {"type": status, **details} if details else None,
            "output": list(self.output),
            "metadata": self.options.metadata,
        }

    async def _add(self, **fields: object) -> tuple[Event, Event]:
        """Announce an item. Returns it, and the fields that place it."""
        item = {
            "id": self.session.new_id("item"),
            "object": "realtime.item",
            "status": "in_progress",
            **fields,
        }
        place = {"response_id": self.id, "output_index": len(self.output)}
        self.output.append(item)
        await self.session.emit("response.output_item.added", **place, item=dict(item))
        if self.options.conversation == "auto":
            await self.session.add(item)
        return item, place

    async def _close(self, item: Event, place: Event, **fields: object) -> None:
        item |= {"status": "incomplete" if self.cancelled else "completed", **fields}
        if self.options.conversation == "auto":
            await self.session.emit("conversation.item.done", item=dict(item))
        await self.session.emit("response.output_item.done", **place, item=dict(item))

    async def _speak(self, reply: Reply) -> None:
        session = self.session
        item, place = await self._add(type="message", role="assistant", content=[])
        at = {**place, "item_id": item["id"], "content_index": 0}
        own_modalities = "output_modalities" in self.options.model_fields_set
        [kind] = (self.options if own_modalities else session.settings).output_modalities
        key, stream = (
            ("transcript", "output_audio_transcript") if kind == "audio" else ("text", "output_text")
        )
        await session.emit("response.content_part.added", **at, part={"type": kind, key: ""})
        audio, text, said = self._pieces(reply) if kind == "audio" else [], voice.deltas(reply.text), ""
        share = math.ceil(len(text) / max(1, len(audio)))
        for index, (piece, seconds) in enumerate(audio or [(b"", 0.0)]):
            if self.cancelled:
                break
            for delta in text[index * share : (index + 1) * share]:
                said += delta
                await session.emit(f"response.{stream}.delta", **at, delta=delta)
            if piece:
                session.lengths[item["id"]] = session.lengths.get(item["id"], 0) + 1000 * seconds
                await session.emit(
                    "response.output_audio.delta", **at, delta=base64.b64encode(piece).decode()
                )
            await session.clock.sleep(seconds / session.timing.speed)
        if kind == "audio":
            await session.emit("response.output_audio.done", **at)
        await session.emit(f"response.{stream}.done", **at, **{key: said})
        await session.emit("response.content_part.done", **at, part={"type": kind, key: said})
        await self._close(item, place, content=item["content"] or [{"type": f"output_{kind}", key: said}])

    def _pieces(self, reply: Reply) -> list[tuple[bytes, float]]:
        session = self.session
        encoding = session.settings.audio.output.format.type.removeprefix("audio/")
        rate = voice.RATE if encoding == "pcm" else G711_RATE
        return voice.pieces(voice.render(reply), encoding, rate, session.random, session.quirks.odd_audio)

    async def _call(self, call: Call) -> None:
        session = self.session
        call_id = call.id or session.new_id("call")
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))
        item, place = await self._add(type="function_call", call_id=call_id, name=call.name, arguments="")
        at = {**place, "item_id": item["id"], "call_id": call_id}
        await session.emit("response.function_call_arguments.delta", **at, delta=arguments)
        await session.emit("response.function_call_arguments.done", **at, name=call.name, arguments=arguments)
        await self._close(item, place, arguments=arguments)

"""Drives the openai SDK: one spoken turn, or a tour that holds every event up to the SDK's own types."""

import asyncio
import base64
import json
from typing import Any

import standard
from openai import AsyncOpenAI
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from standard import expect

RATE = 24_000
MODEL = "gpt-realtime"
SESSION = {"type": "realtime", "audio": {"input": {"transcription": {"model": "gpt-4o-mini-transcribe"}}}}


def prepare(service: str, url: str) -> standard.Call:
    client = AsyncOpenAI(
        api_key="anything", base_url="http" + url.removeprefix("ws").removesuffix("/realtime")
    )
    speech, types = standard.speech(RATE), TypeAdapter(RealtimeServerEvent)

    async def talk(connection: Any) -> None:
        for due, pcm in standard.paced(speech, 0.02):
            await due
            await connection.input_audio_buffer.append(audio=base64.b64encode(pcm).decode())

    async def turn() -> float:
        async with client.realtime.connect(model=MODEL) as connection:
            await connection.session.update(session=SESSION)
            talking, heard, text, size = asyncio.create_task(talk(connection)), "", "", 0
            async for event in connection:
                match event.type:
                    case "conversation.item.input_audio_transcription.completed":
                        heard = event.transcript
                    case "response.output_audio_transcript.delta":
                        text += event.delta
                    case "response.output_audio.delta":
                        size += len(base64.b64decode(event.delta))
                    case "response.done" | "error":
                        break
            await talking
        expect((heard, text, size), (standard.HEARD, standard.ANSWER, 2 * RATE * standard.ANSWER_SECONDS))
        return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS

    async def tour() -> float:
        async with client.realtime.connect(model=MODEL) as connection:

            async def until(type: str) -> Any:
                while (
                    event := types.validate_python(json.loads(await connection.recv_bytes()))
                ).type != type:
                    expect(getattr(event, "error", None), None)
                return event

            items, responses = connection.conversation.item, connection.response
            await connection.session.update(
                session=SESSION | {"tools": [{"type": "function", "name": "clock"}]}
            )
            await connection.input_audio_buffer.append(audio=base64.b64encode(speech).decode())
            [call] = (await until("response.done")).response.output
            await items.create(item={"type": "function_call_output", "call_id": call.call_id, "output": "12"})
            await responses.create()
            item_id = (await until("response.output_audio.delta")).item_id
            await responses.cancel()
            expect((await until("response.done")).response.status, "cancelled")
            await items.truncate(item_id=item_id, content_index=0, audio_end_ms=20)
            await items.retrieve(item_id=item_id)
            await items.delete(item_id=item_id)
            await connection.input_audio_buffer.clear()
            await responses.create(
                response={"conversation": "none", "instructions": "Hi", "output_modalities": ["text"]}
            )
            expect((await until("response.done")).response.output[0].content[0].text, "Hi")
            await responses.cancel()
            expect((await until("error")).error.code, "response_cancel_not_active")
        return standard.SPEECH_SECONDS

    return {"openai": turn, "openai-tour": tour}[service]


if __name__ == "__main__":
    standard.drive(prepare)

"""Drives livekit-plugins-volcengine: Realtime Dialogue, with the service's own turn detection."""

import asyncio

import aiohttp
import standard
from livekit import rtc
from livekit.agents import utils
from livekit.plugins.volcengine import realtime
from standard import expect

RATE = 24_000
"""The plugin converts its input to this rate, and sends it where the service expects 16 kHz. So the speech
is labelled with it, and reaches the wire unchanged."""
PACKET = 1600
"""Samples. The plugin sends ten packets for each second of speech, which the label must not change."""


def prepare(service: str, url: str) -> standard.Call:
    realtime._RealtimeOptions.ws_url = url

    async def dialogue() -> float:
        async with aiohttp.ClientSession() as http:
            session = realtime.RealtimeModel(app_id="1", access_token="anything", http_session=http).session()
            session._bstream = utils.audio.AudioByteStream(RATE, 1, samples_per_channel=PACKET)
            heard, generation = [], asyncio.get_running_loop().create_future()
            session.on("input_audio_transcription_completed", lambda event: heard.append(event.transcript))
            session.on("generation_created", generation.set_result)
            for due, pcm in standard.paced(standard.SPEECH, 0.02):
                await due
                session.push_audio(rtc.AudioFrame(pcm, RATE, 1, len(pcm) // 2))
            message = await anext((await generation).message_stream)
            text = "".join([delta async for delta in message.text_stream])
            samples = sum([frame.samples_per_channel async for frame in message.audio_stream])
            # `aclose` closes the socket under the plugin's reader, which can then spin for ever.
            session._main_atask.cancel()
            await asyncio.wait([session._main_atask])
        expect((heard, text, samples), ([standard.HEARD], standard.ANSWER, RATE * standard.ANSWER_SECONDS))
        return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS

    return dialogue


if __name__ == "__main__":
    standard.drive(prepare)

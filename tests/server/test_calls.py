"""What a character brings to its calls, and what its calls leave behind."""

import asyncio
from itertools import product, starmap

import httpx
import numpy as np
import pytest

from talkover.client import Failure, Prompt, Text, connect
from talkover.errors import ProtocolError
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway
from talkover.stream import Chunk, pcm_mime
from talkover.testing import silence, tone
from tests.calls import audio_of, new_token, seconds_at, so_far, texts_of, to_the_close, until, until_true
from tests.parrot import VOICE, parrot


async def test_a_character_chooses_its_engine_instructions_and_voice(serve_duplex, serve, place):
    _, sim = await serve_duplex()
    engine = parrot()
    gateway = await serve(engine, duplex={"endpoint": sim.url})
    traits = {"instructions": "Be a pirate.", "voice": "gruff"}
    call = await place(gateway, await new_token(gateway, **traits), mode="manual", lang="JA")
    await call.send_text("Ahoy.")
    await until(call)
    [brief] = engine.stages.model.briefs
    assert (brief.instructions, brief.voice, brief.language, sim.sessions) == (
        "Be a pirate.",
        "gruff",
        "JA",
        [],
    )
    await place(gateway, await new_token(gateway, engine="doubao-duplex", **traits))
    assert (await sim.session()).instructions == "Be a pirate."


async def test_an_engine_that_cannot_start_refuses_only_its_own_calls(serve, place):
    gateway = await serve(parrot())
    with pytest.raises(ProtocolError, match=r"engine unavailable.*DUPLEX_API_KEY"):
        await place(gateway, await new_token(gateway, engine="doubao-duplex"))
    assert await so_far(await place(gateway, mode="manual")) == []


async def test_history_survives_a_stop_in_mid_reply_and_opens_the_next_call(
    serve_duplex, place, speech, tmp_path
):
    settings = load_settings(port=0, tcp_port=0, shards=1, data_dir=tmp_path / "gateway")
    question = "Count. " + "word " * 300 + "end."
    async with Gateway(settings, engine=parrot(question)) as first:
        token = await new_token(first)
        call = await place(first, token)
        await call.send_audio(speech)
        await until(call, Text)
        await until_true(call, lambda events: seconds_at(events, VOICE) > 0.2)
    await to_the_close(call)

    second, sim = await serve_duplex()
    await place(second, token)
    await place(second)
    (asked, said), strangers = sim.sessions[0].history, sim.sessions[1].history
    assert (asked, strangers) == (("user", question), [])
    assert said[1].startswith("Count. word") and not said[1].endswith("end.")


async def test_deleting_a_character_ends_its_calls_and_no_other(serve, place):
    gateway = await serve(parrot())
    token = await new_token(gateway)
    calls = [await place(gateway, token, mode=mode) for mode in ("manual", "duplex")]
    other = await place(gateway, mode="manual")
    async with httpx.AsyncClient(trust_env=False, headers={"api_key": gateway.keys.api_key}) as http:
        answer = await http.post(
            f"{gateway.url}/v2/npc", json={"action": "delete_npc", "npcid": calls[0].npcid}
        )
    assert answer.is_success
    for call in calls:
        assert (await to_the_close(call))[-1] == Failure("unknown character", task=b"00000000")
    with pytest.raises(ProtocolError, match="unknown character"):
        await place(gateway, token)
    assert await so_far(other) == []


@pytest.mark.parametrize("mode", ["duplex", "manual", "vad"])
@pytest.mark.parametrize("transport", ["tcp_url", "ws_url"])
async def test_a_cascade_answers_in_every_pair_of_codecs(serve, speech, mode, transport):
    gateway = await serve(parrot("One two. Three four.", voice=Singer()))

    async def converse(uplink, downlink):
        url, token = getattr(gateway, transport), await new_token(gateway)
        async with connect(url, token, mode=mode, uplink=uplink, downlink=downlink) as call:
            await call.send_audio(speech + silence(1))
            if mode == "manual":
                await call.end_turn()
            events = await until(call)
        assert texts_of(events, Prompt | Text) == ["One two. Three four.", "One two.", "Three four."]
        loud = np.flatnonzero(abs(np.frombuffer(audio_of(events), np.int16)) > 1000)
        assert len(loud) / 16_000 == pytest.approx(0.92 * 0.6, abs=0.06)  # the share of a sine that is loud

    await asyncio.gather(*starmap(converse, product(["pcm", "opus"], repeat=2)))


class Singer:
    """Opus keeps a tone, where it would filter a steady level out."""

    async def transform(self, source):
        async for _ in source:
            yield Chunk("v", "model", "assistant", tone(0.3, 22_050), pcm_mime(22_050))

"""Speech and echo over a reply in realtime mode, where the device is sent its audio ahead of time."""

from tests.calls import history_of, level
from tests.fronts.xiaozhi.test_call import LONG, ask, said, stops
from tests.parrot import VOICE, parrot

WORDS = " ".join(["word"] * 14) + "."


async def playing(device, text):
    device.listen("realtime")
    device.type(text)
    await device.until(lambda: device.packets)


async def test_a_backchannel_pauses_a_reply_within_one_spell_of_speaking(serve, dial, word):
    gateway = await serve(parrot("Mm-hm."))
    device = await dial(gateway)
    await playing(device, WORDS)
    await device.say(word)
    await stops(device)
    assert len(device.packets) == 24 + 1, "1.4 s, and the frame that fades out"
    assert (device.count("tts", "start"), device.dropped, device.early_stops) == (1, 0, 0)
    assert await history_of(gateway, device.npcid) == [("user", WORDS, False), ("model", WORDS, False)]


async def test_long_speech_that_the_provider_misses_stops_the_device(serve_duplex, dial, speech):
    gateway, sim = await serve_duplex(sim={"automatic": False})
    device = await dial(gateway)
    device.listen("realtime")
    provider = await sim.session()
    await provider.emit("response.output_audio.started")
    await provider.send_audio(level(VOICE, 9))
    await device.until(lambda: device.packets)
    await device.say(speech * 2)
    await provider.expect("response.cancel")
    await stops(device)
    assert (device.state, device.dropped, device.early_stops) == ("listening", 0, 0)


async def test_after_realtime_a_reply_does_not_wait_for_the_voice_that_asked(serve, dial, word):
    gateway = await serve(parrot("Yes."))
    device, pauses = await dial(gateway), []
    await playing(device, LONG)
    next(iter(gateway.calls._all)).line.on_overlap = pauses.append
    await ask(device, "manual", word)
    await device.until(lambda: said(device)[-1] == "Yes.")
    assert pauses == []

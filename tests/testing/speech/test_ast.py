import pytest

from talkover.testing import AstSimulator, Reply, SpeechQuirks, Turn, silence, tone
from talkover.testing.speech.ast_wire import REQUEST, RESPONSE, decode, encode
from tests.testing.speech.client import FAST, GOLDEN, dial

START = decode(GOLDEN["ast_start_session"], REQUEST)


def task(**audio):
    return encode({"request_meta": START["request_meta"], "event": 200, "source_audio": audio}, REQUEST)


def start(**params):
    return encode(START | {"request": START["request"] | params}, REQUEST)


async def until(client, *events):
    messages = [decode(await client.socket.recv(), RESPONSE)]
    while messages[-1]["event"] not in events:
        messages.append(decode(await client.socket.recv(), RESPONSE))
    return messages


@pytest.mark.parametrize("name", ["ast_source_subtitle_end", "ast_usage", "ast_session_failed"])
def test_responses_are_written_as_the_golden_ones(name):
    assert encode(decode(GOLDEN[name], RESPONSE), RESPONSE) == GOLDEN[name]


async def test_finishing_brings_the_last_translation():
    script, quirks = (
        [Turn("你好。", Reply("Hello there.", seconds=1))],
        SpeechQuirks(audio_in_sentence_end=True),
    )
    async with AstSimulator(script, timing=FAST, quirks=quirks) as sim, dial(sim) as client:
        await client.socket.send(encode(START | {"target_audio": {"format": "pcm", "rate": 24_000}}, REQUEST))
        await until(client, 150)
        await client.socket.send(task(binary_data=silence(2) + tone(0.3)))
        await client.socket.send(GOLDEN["ast_finish_session"])
        messages = await until(client, 152)
    last = {message["event"]: message for message in messages}
    assert (last[652]["text"], last[652]["start_time"], last[652]["end_time"]) == ("你好。", 2000, 2300)
    assert "".join(m["text"] for m in messages if m["event"] == 654) == last[655]["text"] == "Hello there."
    assert sum(len(m.get("data", b"")) for m in messages) == 4 * 24_000
    assert last[351]["data"]


@pytest.mark.parametrize(
    ("messages", "why"),
    [
        ([GOLDEN["start_connection"]], "not a TranslateRequest"),
        ([GOLDEN["ast_audio"]], "while new"),
        ([start(source_language="fr", target_language="de")], "does not translate"),
        ([start(speaker_id="", source_language="ko")], "does not translate"),
        ([start(), task(data=bytes(2))], "binary_data"),
        ([start(), task(binary_data=b"RIFF")], "header"),
    ],
)
async def test_what_it_refuses(messages, why):
    async with AstSimulator(timing=FAST, strict=False) as sim, dial(sim) as client:
        for message in messages:
            await client.socket.send(message)
            [answer] = await until(client, 150, 153)
    assert why in answer["response_meta"]["Message"]
    assert len(sim.faults) == 1

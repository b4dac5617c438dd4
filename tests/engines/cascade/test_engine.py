import asyncio
from contextlib import aclosing

import pytest

from talkover.engines.base import Brief, Message
from talkover.errors import InputError
from talkover.stream import TEXT, Chunk, pcm_mime
from tests.engines.cascade.fakes import SPEECH, Model, Tools, cascade, forever, settle, silence


def audio(pcm, mime=None, **markers):
    return Chunk("mic", "user", part=pcm, mime=mime or pcm_mime(16000), **markers)


async def stream(*chunks):
    for chunk in chunks:
        yield chunk
        await settle()


async def texts(output):
    return [
        chunk.part async for chunk in output if chunk.mime == TEXT and (chunk.eos or chunk.role == "model")
    ]


async def test_alone_it_keeps_its_own_history_and_answers_before_it_ends():
    model = Model("Yes.")
    source = stream(Chunk("q", "user", part="Typed", mime=TEXT), audio(SPEECH))
    assert await texts(cascade(model=model).transform(source)) == ["Yes.", "words 1", "Yes."]
    assert model.briefs[-1].history == [Message("user", "Typed"), Message("model", "Yes.")]


async def test_with_turns_each_route_is_an_utterance():
    source = stream(audio(SPEECH + silence(1000), bos=True), audio(SPEECH, eos=True), audio(silence(100)))
    output = cascade(model=Model("Yes.")).transform(source, Brief("call", (), Tools(), turns=True))
    assert await texts(output) == ["words 2", "Yes.", ""]


async def test_s2_audio_that_is_not_pcm_fails_the_call():
    with pytest.raises(InputError, match="audio/mpeg"):
        await texts(cascade().transform(stream(audio(b"ID3", "audio/mpeg"))))


async def test_s12_closing_the_output_stops_everything():
    model, before = Model("One. Two", forever), asyncio.all_tasks()
    async with aclosing(cascade(model=model).transform(stream(audio(SPEECH)))) as output:
        while (await anext(output)).part != "One.":
            pass
    assert (model.running, asyncio.all_tasks()) == (0, before)

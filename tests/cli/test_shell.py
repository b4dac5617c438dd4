"""`transcribe`, `say` and `translate`, as processes with real pipes."""

import asyncio
import io
import json
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import numpy as np
import pytest
import soundfile

from talkover.cli import shell
from talkover.stream.files import read_audio
from talkover.testing import (
    AsrSimulator,
    AstSimulator,
    Failure,
    Reply,
    Timing,
    TtsSimulator,
    Turn,
    silence,
    tone,
)
from tests.models import SMALL, recording

TWO = tone(0.8) + silence(1) + tone(0.8)
STREAMED = (Path(__file__).parents[1] / "data/capital.wav").read_bytes()[:40] + b"\xff" * 4


@pytest.fixture(autouse=True)
def _here(monkeypatch, tmp_path):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    monkeypatch.chdir(tmp_path)
    save("two.flac", TWO)


@pytest.fixture
async def asr(stack):
    return await stack.enter_async_context(AsrSimulator([Turn("One\nline."), Turn("你好。")]))


@pytest.fixture
async def tts(stack):
    timing = Timing(speech_text=0, speed=1e6)
    return await stack.enter_async_context(
        TtsSimulator(lambda _: Reply(audio=tone(0.1, 24_000)), timing=timing)
    )


def save(name, pcm):
    soundfile.write(name, np.frombuffer(pcm, np.int16), 16_000)


async def start(*arguments):
    return await asyncio.create_subprocess_exec(
        sys.executable, "-m", "talkover", *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )


async def talkover(*arguments, stdin=b""):
    process = await start(*arguments)
    out, err = await process.communicate(stdin)
    return process.returncode, out, err.decode()


async def test_transcribe_prints_a_line_for_each_sentence(asr):
    assert await talkover("transcribe", "two.flac", "--engine-url", asr.url) == (
        0,
        "One line.\n你好。\n".encode(),
        "",
    )


async def test_transcribe_follows_a_live_pipe_and_ends_quietly_on_ctrl_c(asr):
    process = await start("transcribe", "-", "--json", "--engine", "doubao", "--engine-url", asr.url)
    process.stdin.write(STREAMED + tone(0.8) + silence(1.5))
    assert json.loads(await process.stdout.readline()) == {"start": 0, "end": 0.8, "text": "One\nline."}
    process.send_signal(signal.SIGINT)
    assert (await process.wait(), await process.stderr.read()) == (-signal.SIGINT, b"")


async def test_a_provider_error_ends_the_command_while_its_pipe_is_quiet(asr):
    asr.fail_next(Failure.BUSY)
    process = await start("transcribe", "-", "--engine-url", asr.url)
    process.stdin.write(STREAMED + tone(0.5))
    assert (
        (await process.stderr.read())
        .decode()
        .startswith("Error: Doubao: server busy (code 55000031, log id ")
    )
    assert await process.wait() == 1


async def test_a_cut_file_is_transcribed_as_far_as_it_goes_and_then_named(asr):
    save("cut.wav", TWO)
    Path("cut.wav").write_bytes(Path("cut.wav").read_bytes()[:30_000])
    result = await talkover("transcribe", "cut.wav", "--engine-url", asr.url)
    assert result == (1, b"One line.\n", "Error: cannot read cut.wav: it is cut short\n")


async def test_an_empty_input_is_named_before_a_model_loads(monkeypatch):
    monkeypatch.setenv("TALKOVER_LOCAL__ASR_MODEL", "no such model")
    assert await talkover("transcribe", "-") == (1, b"", "Error: cannot read standard input: it is empty\n")


async def test_say_pipes_long_text_to_wav_in_passages(tts):
    text = "\ufeff" + "这是一个句子。" * 700
    code, out, err = await talkover(
        "say", "-", "--voice", "S_mine", "--engine-url", tts.url, stdin=text.encode()
    )
    assert (code, err) == (0, "")
    assert soundfile.read(io.BytesIO(out), dtype="int16")[0].tobytes() == tone(0.1, 24_000) * 700
    assert len(tts.syntheses) > 1


async def test_say_is_quiet_on_a_closed_pipe(tts):
    process = await asyncio.create_subprocess_shell(
        f"'{sys.executable}' -m talkover say - --engine-url {tts.url} | head -c 4", PIPE, PIPE, PIPE
    )
    assert await process.communicate(b"Go on. " * 200) == (b"RIFF", b"")


@pytest.mark.parametrize(("text", "cause"), [(b"...", "nothing to pronounce"), (b"caf\xe9", "not UTF-8")])
async def test_say_names_text_that_it_cannot_speak(tts, text, cause):
    code, _, err = await talkover("say", "-", "-o", "a.wav", "--engine-url", tts.url, stdin=text)
    assert code == 1 and cause in err and not Path("a.wav").exists()


async def test_translate_prints_both_sides_and_saves_the_speech(stack):
    turns = [Turn("Good morning.", Reply("早上好。", seconds=0.5))] * 2
    sim = await stack.enter_async_context(AstSimulator(turns, timing=Timing.quick()))
    save("one.wav", tone(0.5))
    command = "translate", "one.wav", "--engine-url", sim.url, "--from", "en", "--to"
    code, out, err = await talkover(*command, "zh", "--json", "--save", "zh.wav")
    assert (code, err, soundfile.info("zh.wav").duration) == (0, "", pytest.approx(0.5, abs=0.01))
    assert [json.loads(line) for line in out.splitlines()] == [
        {"type": "source", "text": "Good morning."},
        {"type": "translation", "text": "早上好。"},
    ]
    assert await talkover(*command, "ko") == (0, "早上好。\n".encode(), "")
    code, _, err = await talkover(*command, "xx")
    assert code == 2 and "the target language must be one of" in err


async def test_translate_takes_one_of_chinese_and_english_to_mean_the_other(stack):
    sim = await stack.enter_async_context(AstSimulator(lambda _: Turn("早。", "Hi."), timing=Timing.quick()))
    save("one.wav", tone(0.3))
    command = "translate", "one.wav", "--engine-url", sim.url
    assert await talkover(*command, "--to", "en") == (0, b"Hi.\n", "")
    code, _, err = await talkover(*command, "--from", "ja")
    assert code == 2 and "--from ja needs --to" in err


async def test_translate_does_not_save_over_its_input(stack):
    sim = await stack.enter_async_context(AstSimulator([Turn("早。", "Hi.")], timing=Timing.quick()))
    save("one.wav", tone(0.3))
    code, _, err = await talkover("translate", "one.wav", "--engine-url", sim.url, "--save", "./one.wav")
    assert (code, soundfile.read("one.wav", dtype="int16")[0].tobytes()) == (2, tone(0.3))
    assert "would overwrite" in err


async def test_a_bad_name_or_address_is_refused_before_anything_is_sent(tts):
    code, _, err = await talkover("say", "Hi.", "-o", "a.mp3", "--engine-url", tts.url)
    assert (code, tts.handshakes) == (1, []) and "a.mp3: its name must end in" in err
    code, _, err = await talkover("translate", "two.flac", "--engine-url", "nowhere")
    assert code == 1 and "base_url (from the command line)" in err


def test_progress_waits_for_long_work_and_stays_off_standard_output(capsys, monkeypatch):
    with shell.Console() as console:
        console.progress(1, 0.1)
        monkeypatch.setitem(shell.PROGRESS_S, False, 0)
        console.progress(3725, 0.5)
    assert capsys.readouterr() == ("", "1:02:05 of audio, 50%\n")


@pytest.mark.models
@pytest.mark.timeout(900)
async def test_the_local_commands_understand_each_other_and_load_one_model_each(monkeypatch):
    monkeypatch.setenv("TALKOVER_LOCAL__LLM_MODEL", "no such model")
    monkeypatch.setenv("TALKOVER_LOCAL__ASR_MODEL", "no such model")
    assert (await talkover("say", "The weather is nice today.", "--save", "a.wav"))[0] == 0
    monkeypatch.setenv("TALKOVER_LOCAL__ASR_MODEL", SMALL.asr_model)
    monkeypatch.setenv("TALKOVER_LOCAL__VOICES", "no such voice")
    pcm = recording("capital") + silence(2) + read_audio("a.wav")
    code, out, _ = await talkover("transcribe", "-", "--json", stdin=STREAMED + pcm)
    first, second = map(json.loads, out.splitlines())
    assert code == 0 and "capital" in first["text"] and "weather" in second["text"]
    assert first["end"] < 2.5 and second["start"] == pytest.approx(4.2, abs=0.4)

"""`talkover say`."""

import codecs
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

import click

from talkover.cli import options
from talkover.errors import InputError
from talkover.stream.chunk import TEXT, Chunk

PASSAGE = 2000
"""Characters, about two minutes of speech, after which the next sentence starts another route. A voice
finishes one route before it reads the next, so little audio can pile up."""
_SENTENCE_END = re.compile(r"[\n。！？]|[.!?] ")


@click.command()
@click.argument("text")
@click.option("--save", "-o", help="A .wav, .ogg, .opus or .pcm file.  [default: WAV on standard output]")
@click.option("--voice", help="A Piper voice, or for doubao a speaker; one that starts S_ is a clone.")
@options.engine
@options.engine_url
@options.config
def say(
    text: str,
    save: str | None,
    voice: str | None,
    engine: str | None,
    engine_url: str | None,
    config: Path | None,
) -> None:
    """Turn text into speech. TEXT may be - for standard input, which is spoken as it comes."""
    if save in (None, "-") and sys.stdout.isatty():
        raise click.UsageError("give --save speech.wav, or pipe the audio to a player")

    # Imported here to keep `--help` quick.
    from talkover.cli import shell

    if options.is_local(engine, engine_url):
        name, settings = "local", shell.table("local", config, voices=voice and [voice])
        settings = settings.model_copy(update={"voices": settings.voices[:1]})
    else:
        name = "doubao-cascade"
        family = voice and ("icl" if voice.startswith("S_") else "seed")
        settings = shell.table(name, config, tts_base_url=engine_url, speaker=voice, voice=family)
        if settings.voice == "local":
            settings = settings.model_copy(update={"voice": "seed"})

    async def work() -> None:
        async with aclosing(shell.stages(name, settings)) as stages:
            with shell.Speech(save or "-") as speech, shell.Console() as console:
                async with aclosing(stages.load_voice().transform(_passages(text))) as output:
                    async for chunk in output:
                        speech.add(chunk)
                        console.progress(speech.seconds)
        if not speech.seconds:
            raise InputError("the text has nothing to pronounce")

    shell.run(work())


async def _passages(text: str) -> AsyncIterator[Chunk]:
    route = length = 0
    async for piece in _read(text):
        if length > PASSAGE and (end := _SENTENCE_END.search(piece)):
            yield Chunk(str(route), "model", "assistant", piece[: end.end()], TEXT, eos=True)
            route, length, piece = route + 1, 0, piece[end.end() :]
        length += len(piece)
        yield Chunk(str(route), "model", "assistant", piece, TEXT)


async def _read(text: str) -> AsyncIterator[str]:
    from talkover.threads import detached

    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    try:
        if text != "-":
            yield decoder.decode(os.fsencode(text))
        while text == "-" and (data := await detached(lambda: os.read(sys.stdin.fileno(), PASSAGE))):
            yield decoder.decode(data)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise InputError("the text is not UTF-8") from None

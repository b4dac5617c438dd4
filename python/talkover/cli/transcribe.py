"""`talkover transcribe`."""

from contextlib import aclosing
from pathlib import Path

import click

from talkover.cli import options


@click.command()
@click.argument("file")
@options.as_json
@click.option(
    "--language", help="What is spoken, such as en; for doubao, such as ja-JP.  [default: detected]"
)
@options.engine
@options.engine_url
@options.config
def transcribe(
    file: str,
    as_json: bool,
    language: str | None,
    engine: str | None,
    engine_url: str | None,
    config: Path | None,
) -> None:
    """Print what is said in an audio file, a line for each utterance. FILE may be - for standard input."""
    # Imported here to keep `--help` quick.
    from talkover.cli import shell
    from talkover.engines.cascade import Detector
    from talkover.stream.files import AudioFile

    if local := options.is_local(engine, engine_url):
        name, settings = "local", shell.table("local", config, language=language)
    else:
        asr = language and {"language": language, "variant": "bigmodel_nostream"}
        name = "doubao-cascade"
        settings = shell.table(name, config, recognizer="doubao", base_url=engine_url, asr=asr)

    async def work() -> None:
        with AudioFile(file) as audio, shell.Console() as console:
            recording = shell.Recording(audio, console)
            # Whisper makes up words for silence, so it hears only speech. No pause is worth a guess here.
            detector = Detector(settings.silence_ms, pause_ms=settings.silence_ms)
            source = detector.cut(recording.blocks()) if local else recording.chunks()
            async with (
                aclosing(shell.stages(name, settings)) as stages,
                aclosing(stages.load_recognizer().transform(source)) as output,
            ):
                async for chunk in output:
                    if chunk.eos and chunk.part and isinstance(chunk.part, str):
                        start, end = (ms / 1000 for ms in chunk.span_ms or (0, 0))
                        console.result(chunk.part, {"start": start, "end": end} if as_json else None)
            recording.check()

    shell.run(work())

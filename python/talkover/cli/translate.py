"""`talkover translate`."""

import os
import sys
from contextlib import aclosing, suppress
from pathlib import Path

import click

from talkover.cli import options

_OTHER = {"zh": "en", "en": "zh"}


@click.command()
@click.argument("file")
@click.option("--from", "source", help="The language spoken, such as en.  [default: Chinese or English]")
@click.option("--to", "target", help="The language wanted, such as zh.  [default: the other of the two]")
@options.as_json
@click.option("--save", "-o", help="Also write the translation as speech, to a .wav or .ogg file or to -.")
@click.option("--voice", help="A speaker for --save.  [default: the voice in the recording]")
@click.option(
    "--engine",
    type=click.Choice(["doubao", "doubao-translate"]),
    metavar="doubao",
    expose_value=False,
    help="The only one. It reads its key from DOUBAO_API_KEY.",
)
@options.engine_url
@options.config
def translate(
    file: str,
    source: str | None,
    target: str | None,
    as_json: bool,
    save: str | None,
    voice: str | None,
    engine_url: str | None,
    config: Path | None,
) -> None:
    """Translate the speech in an audio file, a line for each sentence. FILE may be - for standard input."""
    with suppress(OSError):
        if save and os.path.samefile(file, save):
            raise click.UsageError(f"--save would overwrite {file}, which is being read")

    # Imported here to keep `--help` quick.
    from pydantic import ValidationError

    from talkover.cli import shell
    from talkover.engines.doubao.ast import Ast, AstConfig
    from talkover.stream.files import AudioFile

    account = shell.table("doubao-translate", config, base_url=engine_url)
    flags = {"source_language": source, "target_language": target, "speaker": voice}
    settings = account.model_dump(include=set(AstConfig.model_fields)) | {k: v for k, v in flags.items() if v}
    source, target = settings["source_language"], settings["target_language"]
    if source == "zhen" != target:
        settings["source_language"] = _other(target, f"--to {target} needs --from")
    elif target == "zhen" != source:
        settings["target_language"] = _other(source, f"--from {source} needs --to")
    try:
        adapter = Ast(account, AstConfig(**settings, speech=save is not None))
    except ValidationError as error:
        raise click.UsageError(f"--from and --to: {error.errors()[0]['ctx']['error']}") from None

    async def work() -> None:
        with (
            AudioFile(file) as audio,
            shell.Console(sys.stderr if save == "-" else None) as console,
            shell.Speech(save or "-") as speech,
        ):
            await adapter.start()
            recording, texts = shell.Recording(audio, console), dict[str, str]()
            async with aclosing(adapter.transform(recording.chunks())) as output:
                async for chunk in output:
                    speech.add(chunk)
                    is_source = chunk.label == "transcript"
                    if chunk.part and isinstance(chunk.part, str):
                        so_far = "" if is_source else texts.get(chunk.stream_id, "")
                        texts[chunk.stream_id] = so_far + chunk.part
                    if chunk.eos and (text := texts.pop(chunk.stream_id, "")) and (as_json or not is_source):
                        kind = "source" if is_source else "translation"
                        console.result(text, {"type": kind} if as_json else None)
            recording.check()

    shell.run(work())


def _other(language: str, complaint: str) -> str:
    if language not in _OTHER:
        raise click.UsageError(complaint)
    return _OTHER[language]

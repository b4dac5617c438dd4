"""`talkover talk`: a call from files, typed text or the microphone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import click

from talkover.frames import Codec, Mode

_FILE = click.Path(path_type=Path)


@click.command()
@click.option(
    "--wav", "wavs", type=_FILE, multiple=True, help="Speak this audio file. Repeat for more turns."
)
@click.option("--text", "texts", multiple=True, help="Type this instead. Repeat for more turns.")
@click.option(
    "--over",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Start each next turn this far into the answer, instead of after it.",
)
@click.option("--save", type=_FILE, help="Write what is heard to this file, such as reply.wav.")
@click.option(
    "--mode",
    type=click.Choice(["duplex", "vad", "manual"]),
    help="Who ends a turn.  [default: duplex, or manual with --text]",
)
@click.option("--codec", type=click.Choice(["pcm", "opus"]), default="pcm", help="For both directions.")
@click.option(
    "--url",
    envvar="TALKOVER_URL",
    show_envvar=True,
    help="tcp://host:8007 or ws://host:8000/duplex/ws.  [default: the local server]",
)
@click.option(
    "--token",
    envvar="TALKOVER_TOKEN",
    show_envvar=True,
    help="A character's token.  [default: a throwaway character of the local server]",
)
@click.option("--config", type=_FILE, help="The local server's settings file, instead of ./talkover.toml.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30.0,
    metavar="SECONDS",
    help="Give up when an answer is this late.",
)
def talk(
    wavs: tuple[Path, ...],
    texts: tuple[str, ...],
    over: float | None,
    save: Path | None,
    mode: Mode | None,
    codec: Codec,
    url: str | None,
    token: str | None,
    config: Path | None,
    timeout: float,
) -> None:
    """Make a call and print its captions. With no --wav or --text, use the microphone until Ctrl-C."""
    mode = mode or ("manual" if texts else "duplex")
    if wavs and texts:
        raise click.UsageError("give --wav or --text, not both")
    if texts and mode == "duplex":
        raise click.UsageError("--text needs --mode manual or vad")
    if mode == "manual" and not (wavs or texts):
        raise click.UsageError("--mode manual needs --wav or --text")
    if save == Path("-"):
        raise click.UsageError("--save needs a file: the captions go to standard output")
    if over is not None and len(wavs or texts) < 2:
        raise click.UsageError("--over needs a second --wav or --text")

    # Imported here to keep `--help` quick.
    from talkover.cli.conversation import Conversation
    from talkover.cli.sound import Headset
    from talkover.client import connect
    from talkover.stream.files import read_audio, write_audio

    turns: list[bytes | str] = [*map(read_audio, wavs), *texts]

    async def run() -> None:
        async with AsyncExitStack() as stack:
            headset = None if turns else stack.enter_context(Headset())
            address = await stack.enter_async_context(_address(url, token, config))
            call = await stack.enter_async_context(connect(*address, mode=mode, uplink=codec, downlink=codec))
            record = stack.enter_context(write_audio(save)) if save else lambda pcm: None
            conversation = Conversation(call, mode, record)
            await (conversation.hold(headset) if headset else conversation.play(turns, over, timeout))

    # Ctrl-C is how a call on the microphone ends; with a script it is a failure.
    with suppress(*(() if turns else (KeyboardInterrupt,))):
        asyncio.run(run())


@asynccontextmanager
async def _address(url: str | None, token: str | None, config: Path | None) -> AsyncIterator[tuple[str, str]]:
    """The URL and the token, with whichever is missing taken from the local server's settings."""
    if url and token:
        yield url, token
        return

    from talkover.server.characters import temporary_token
    from talkover.server.config import load_settings

    settings = load_settings(config)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    url = url or f"tcp://{f'[{host}]' if ':' in host else host}:{settings.tcp_port}"
    if token:
        yield url, token
    else:
        async with temporary_token(settings) as token:
            yield url, token

"""The checks of the agent, and of the default engine's credentials, packages, models and provider."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, closing
from typing import Any

from pydantic import BaseModel

from talkover.engines import ENGINES
from talkover.engines.base import Brief, Engine, NoTools
from talkover.errors import ConfigError, ProviderError, TalkoverError
from talkover.server.config import Settings
from talkover.server.desk import choose_agent, make_plan
from talkover.server.doctor.finding import Finding
from talkover.server.engines import build_engine
from talkover.stream.chunk import Chunk
from talkover.stream.line import Line, Switchboard

_DIAL_TIMEOUT_S = 60.0
"""Long enough for a local model server to load its model."""


async def examine(settings: Settings, dial: bool) -> AsyncIterator[Finding]:
    name, mode = settings.engine, None
    try:
        async with AsyncExitStack() as stack:
            if mode := make_plan(settings, choose_agent(settings, None, stack)).mode:
                yield Finding("ok", "agent", f"it loads, as a {mode}")
    except ConfigError as error:
        yield Finding("fail", "agent", str(error), "see docs/agents.md")

    if present := sorted(set(_credentials(settings.engine_config(name)))):
        yield Finding("ok", "credentials", f"set: {', '.join(present)}")
    try:
        async with aclosing(build_engine(settings, name, mode)) as engine:
            models = await engine.survey()
    except ConfigError as error:
        fix = f"supply that, or change it under [{ENGINES[name].section}] in the settings"
        yield Finding("fail", "engine", str(error), fix)
        return
    yield Finding("ok", "engine", f"{name} has the packages and credentials that it needs")
    for model, on_disk in models.items():
        if on_disk:
            yield Finding("ok", "models", f"{model} is on disk")
        else:
            fix = "run talkover serve once where Hugging Face can be reached"
            yield Finding("warn", "models", f"{model} is to be downloaded", fix)

    if dial and not all(models.values()):
        yield Finding("warn", "provider", "not dialled: the engine would have to download a model first")
    elif dial:
        fix = "check the address, the network and the credential"
        try:
            async with (
                asyncio.timeout(_DIAL_TIMEOUT_S),
                aclosing(build_engine(settings, name, mode)) as engine,
            ):
                await _call(engine)
        except TimeoutError:
            yield Finding("fail", "provider", f"no answer in {_DIAL_TIMEOUT_S:g} s", fix)
        except TalkoverError as error:
            yield Finding("fail", "provider", str(error), fix)
        else:
            yield Finding("ok", "provider", f"{name} took a call")


def _credentials(config: BaseModel) -> Iterator[str]:
    """The variables that a table names and that have a value."""
    for key, value in config:
        if isinstance(value, BaseModel):
            yield from _credentials(value)
        elif key.endswith("_env") and isinstance(value, str) and os.environ.get(value, "").strip():
            yield value


async def _call(engine: Engine) -> None:
    """Open a conversation with no device. A cascade dials only when it has something to answer, so ask."""
    await engine.start()
    with closing(Switchboard()) as switchboard:
        line, outcome = Line(switchboard), _Outcome()
        brief = Brief(line.context["call_id"], (), NoTools(), answers=engine.answers)
        async with aclosing(engine.open(line, brief, outcome)) as conversation:
            await conversation.start()
            if engine.reads_text:
                (conversation.ask if engine.answers else conversation.say)("Say hello.")
                if error := await outcome.ends.get():
                    raise error


class _Outcome:
    """Implements `Listener`."""

    def __init__(self) -> None:
        self.ends: asyncio.Queue[TalkoverError | None] = asyncio.Queue()

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.label == "assistant" and chunk.eos and chunk.part is None:
            self.ends.put_nowait(ProviderError(str(chunk.error)) if chunk.error else None)

    def on_usage(self, usage: dict[str, Any]) -> None:
        """Of no interest here."""

    def on_error(self, error: TalkoverError) -> None:
        self.ends.put_nowait(error)

    def on_closed(self, error: TalkoverError | None) -> None:
        self.ends.put_nowait(error or ProviderError("the provider hung up"))

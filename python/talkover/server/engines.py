"""The gateway's engines. The default starts with it; any other when a character first needs it."""

import asyncio

from talkover.agent.task_config import InteractionMode
from talkover.engines import ENGINES
from talkover.engines.base import Engine
from talkover.errors import ConfigError
from talkover.server.config import Settings
from talkover.session.liaison import LIAISONS


def build_engine(
    settings: Settings, name: str, mode: InteractionMode | None, given: Engine | None = None
) -> Engine:
    """Not yet started. Raises `ConfigError` if it cannot serve in `mode`."""
    engine = given or ENGINES[name].build(settings.engine_config(name))
    engine.answers = mode != "speech-shell"
    LIAISONS[mode].check(engine)
    return engine


class Engines:
    def __init__(self, settings: Settings, given: dict[str, Engine], mode: InteractionMode | None) -> None:
        self._settings = settings
        self._given = given
        self._mode = mode
        self._ready: dict[str, Engine] = {}
        self._starting: dict[str, asyncio.Task[Engine]] = {}

    async def get(self, name: str | None = None) -> Engine:
        """Raises `ConfigError` if it cannot start. The next caller tries again."""
        name = name or self._settings.engine
        if engine := self._ready.get(name):
            return engine
        if name not in self._starting:
            self._starting[name] = asyncio.create_task(self._start(name))
        return await asyncio.shield(self._starting[name])

    async def aclose(self) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        while self._ready:
            await self._ready.popitem()[1].aclose()

    async def _start(self, name: str) -> Engine:
        try:
            if name not in ENGINES:
                raise ConfigError(f"there is no engine named {name!r}")
            engine = build_engine(self._settings, name, self._mode, self._given.get(name))
            try:
                await engine.start()
            except BaseException:
                await engine.aclose()
                raise
            self._ready[name] = engine
            return engine
        finally:
            del self._starting[name]

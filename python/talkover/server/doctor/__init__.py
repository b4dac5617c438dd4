"""Looks for what would stop `talkover serve`, and changes nothing."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from talkover.errors import ConfigError
from talkover.server.config import load_settings
from talkover.server.doctor import engine, machine
from talkover.server.doctor.finding import Finding

__all__ = ["Finding", "examine"]


async def examine(config: Path | None = None, *, dial: bool = False, **flags: Any) -> AsyncIterator[Finding]:
    """Keywords are settings. Only with `dial` is the provider of the default engine contacted."""
    try:
        settings = load_settings(config, **flags)
    except ConfigError as error:
        for fault in str(error).splitlines():
            yield Finding("fail", "settings", fault, "correct it there; docs/configuration.md lists them all")
        return
    yield Finding("ok", "settings", f"valid, with the {settings.engine} engine")
    for finding in machine.ports(settings):
        yield finding
    yield machine.descriptors(settings)
    yield machine.secrets(settings)
    yield await machine.database(settings)
    async for finding in engine.examine(settings, dial):
        yield finding

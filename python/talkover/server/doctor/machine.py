"""The checks of ports, descriptors, files and the database."""

import asyncio
import os
import resource
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path

from talkover.errors import ConfigError
from talkover.server.auth import SECRETS, must_set, read_secret
from talkover.server.calls import call_capacity
from talkover.server.config import Settings
from talkover.server.doctor.finding import Finding
from talkover.server.running import raise_descriptor_limit
from talkover.server.sockets import bind
from talkover.server.store.database import Database, StoreError, database_url, shown
from talkover.server.store.secrets import Secrets
from talkover.server.store.tables import REVISION

_DATABASE_TIMEOUT_S = 10.0
"""A host that drops packets would otherwise take a minute to fail."""


def ports(settings: Settings) -> Iterator[Finding]:
    if settings.port == settings.tcp_port != 0:
        yield Finding("fail", "ports", f"port and tcp_port are both {settings.port}", "change one of them")
        return
    for name, port in (("port", settings.port), ("tcp_port", settings.tcp_port)):
        try:
            bind(settings.host, port, name).close()
        except ConfigError as error:
            fix = f"stop what listens there, which may be talkover itself, or change host or {name}"
            yield Finding("fail", "ports", str(error), fix)
        else:
            yield Finding("ok", "ports", f"{settings.host}:{port} ({name}) is free")


def descriptors(settings: Settings) -> Finding:
    raise_descriptor_limit()
    calls = call_capacity(settings)
    if calls == settings.max_calls:
        return Finding("ok", "descriptors", f"enough for max_calls, {calls}")
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return Finding(
        "warn" if calls > 0 else "fail",
        "descriptors",
        f"the limit of {limit} allows {max(calls, 0)} calls, and max_calls is {settings.max_calls}",
        "raise it with ulimit -n, LimitNOFILE= in systemd, or --ulimit nofile= in Docker",
    )


def secrets(settings: Settings) -> Finding:
    facts = []
    for name, (file, _) in SECRETS.items():
        path = settings.data_dir / file
        if getattr(settings, name) is not None:
            facts.append(f"{name} is set")
        elif os.path.exists(path):
            try:
                read_secret(path)
            except ConfigError as error:
                return Finding("fail", "secrets", str(error))
            facts.append(f"{name} is in {path}")
        elif _can_write(path):
            facts.append(f"{name} will be generated")
        else:
            return _unwritable("secrets", path)
    return Finding("ok", "secrets", "; ".join(facts))


async def database(settings: Settings) -> Finding:
    fix = "check database_url, and that its server runs and has that database and user"
    try:
        url = database_url(settings)
        if url.get_backend_name() == "sqlite":
            fix = "restore the file, or move it away to start afresh"
            if not _can_write(file := Path(url.database or "")):
                return _unwritable("database", file)
        async with asyncio.timeout(_DATABASE_TIMEOUT_S):
            revision = await Database.revision_at(url)
            if revision == REVISION and settings.database_url:
                async with aclosing(Database(url)) as shared:
                    for name in await Secrets(shared).required():
                        if getattr(settings, name) is None:
                            return Finding("fail", "database", must_set(name))
    except (ConfigError, StoreError) as error:
        return Finding("fail", "database", str(error), fix)
    except TimeoutError:
        return Finding("fail", "database", f"{shown(url)} gave no answer in {_DATABASE_TIMEOUT_S:g} s", fix)
    if revision is None:
        return Finding("ok", "database", f"{shown(url)} gets its tables at the first start")
    if revision > REVISION:
        fact = f"the schema of {shown(url)} is from a newer talkover, or another program"
        return Finding("fail", "database", fact, "upgrade talkover, or name another database")
    state = "is current" if revision == REVISION else "will be upgraded at the next start"
    return Finding("ok", "database", f"the schema of {shown(url)} {state}")


def _can_write(file: Path) -> bool:
    """Missing folders are made at start, so the nearest one that exists decides."""
    folder = next(parent for parent in file.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        return False
    return not file.exists() or os.access(file, os.R_OK | os.W_OK)


def _unwritable(topic: str, path: Path) -> Finding:
    return Finding("fail", topic, f"cannot write {path}", "give its folder to this user, or change data_dir")

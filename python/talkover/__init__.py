"""A full-duplex voice gateway and library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from talkover.agent.task import Task
    from talkover.server.config import load_settings
    from talkover.server.gateway import Gateway
    from talkover.server.running import serve

__all__ = ["Gateway", "Task", "load_settings", "serve"]

_HOMES = {
    "Gateway": "server.gateway",
    "Task": "agent.task",
    "load_settings": "server.config",
    "serve": "server.running",
}


def __getattr__(name: str) -> Any:
    """The server is imported only by those who use it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'talkover' has no attribute {name!r}")
    return getattr(import_module(f"talkover.{_HOMES[name]}"), name)

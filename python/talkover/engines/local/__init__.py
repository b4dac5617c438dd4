"""The local engine: Whisper, a small language model and Piper, on this machine's CPU."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from talkover.engines.local.engine import LocalEngine

__all__ = ["LocalEngine"]


def __getattr__(name: str) -> object:
    """Import the engine on first use, so that reading its settings stays quick."""
    if name != "LocalEngine":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from talkover.engines.local.engine import LocalEngine

    return LocalEngine

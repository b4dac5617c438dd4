"""The outcome of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "fail"]
    """With `warn` the gateway starts."""
    topic: str
    fact: str
    fix: str | None = None
    """None if all is well, or if the fact says it."""

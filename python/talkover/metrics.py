"""The process's Prometheus metrics. `docs/operations.md` says how to read them."""

from prometheus_client import CollectorRegistry, Counter, Histogram

from talkover.errors import ProviderError

REGISTRY = CollectorRegistry()
_STAGE_BUCKETS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30)
"""Seconds."""
_MAX_CODES = 64
"""Error codes come from outside, and each is a time series."""

calls_started = Counter("talkover_calls_started", "Calls that were admitted.", registry=REGISTRY)
refusals = Counter(
    "talkover_refusals", "Connections that the gateway closed with an error.", ["reason"], registry=REGISTRY
)
drops = Counter(
    "talkover_input_drops",
    "What was lost of devices' input, counted as calls end.",
    ["what"],
    registry=REGISTRY,
)
_replies = Counter("talkover_replies", "Replies, by how they ended.", ["outcome"], registry=REGISTRY)
replies = {outcome: _replies.labels(outcome) for outcome in ("played", "retired", "broken")}
_stages = Histogram(
    "talkover_turn_stage_seconds",
    "Each stage of a turn.",
    ["stage"],
    buckets=_STAGE_BUCKETS,
    registry=REGISTRY,
)
_errors = Counter("talkover_provider_errors", "Failures of a provider.", ["code"], registry=REGISTRY)
_tokens = Counter("talkover_provider_tokens", "Usage, as providers report it.", ["kind"], registry=REGISTRY)

hearing = _stages.labels("hearing")
"""From the engine's first word of speech to the final transcript."""
thinking = _stages.labels("thinking")
"""From the final transcript to the first sign of a reply."""
voicing = _stages.labels("voicing")
"""From there to the reply's first audio."""
tool = _stages.labels("tool")

_codes: set[str] = set()


def count_error(error: Exception) -> None:
    if isinstance(error, ProviderError):
        code = (error.code or "none")[:40]
        if len(_codes) < _MAX_CODES:
            _codes.add(code)
        _errors.labels(code if code in _codes else "other").inc()


def count_usage(usage: dict[str, object]) -> None:
    for kind in ("input", "output"):
        if isinstance(count := usage.get(f"{kind}_tokens"), int) and count > 0:
            _tokens.labels(kind).inc(count)

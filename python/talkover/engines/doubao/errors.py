"""Doubao's error codes, which all of its speech services share, and which of them are worth a retry."""

import re

from talkover.errors import ProviderError

SUCCESS = 20_000_000

_NESTED_CODE = re.compile(r"codes=(\d+)")
_PASSING_CODES = ("45000003", "45000081", "45000292")
"""Blamed on the client, and cured by a new session: two idle limits, and the concurrency quota."""
_PASSING_TEXT = "quota exceeded for types: concurrency"
_LASTING_TEXTS = ("InvalidSpeaker", "unknown escape character", "resource ID is mismatched", "_lifetime")
"""Faults of the request or the account that come under a code that would be retried."""
_MAX_MESSAGE = 500
"""Characters."""


def failure(code: int | str | None, message: str, log_id: str | None) -> ProviderError:
    """A code that is nested in the message replaces the generic one around it."""
    code = nested[1] if (nested := _NESTED_CODE.search(message)) else str(code or "")
    retryable = code.startswith("5") or code in _PASSING_CODES or _PASSING_TEXT in message
    retryable &= not any(text in message for text in _LASTING_TEXTS)
    return ProviderError(
        f"Doubao: {message[:_MAX_MESSAGE]}", code=code or None, log_id=log_id, retryable=retryable
    )

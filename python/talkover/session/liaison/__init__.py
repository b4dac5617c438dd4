"""The part of a session that speaks for the backend: pushes, and an agent in either mode."""

from talkover.session.liaison.base import Liaison
from talkover.session.liaison.frontend import FrontendAgent
from talkover.session.liaison.shell import SpeechShell

__all__ = ["LIAISONS", "Liaison"]

LIAISONS: dict[str | None, type[Liaison]] = {
    None: Liaison,
    "speech-shell": SpeechShell,
    "frontend-agent": FrontendAgent,
}

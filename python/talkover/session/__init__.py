"""A session joins one front to one engine. Its mode says who ends a turn."""

from talkover.session.base import Session
from talkover.session.duplex import DuplexSession
from talkover.session.parties import Caller, Front, Packet, SessionSettings, Wishes
from talkover.session.turns import TurnSession

__all__ = [
    "Caller",
    "DuplexSession",
    "Front",
    "Packet",
    "Session",
    "SessionSettings",
    "TurnSession",
    "Wishes",
]

"""Simulated speech services, for testing a voice application offline. See docs/testing.md."""

from talkover.testing.duplex.options import Auth, Failure, Limits, Quirks, Timing
from talkover.testing.duplex.script import Call, Reply, Turn
from talkover.testing.duplex.session import DuplexSession
from talkover.testing.duplex.simulator import DuplexSimulator
from talkover.testing.session import ClientFaults, Fault
from talkover.testing.sound import silence, tone

__all__ = [
    "Auth",
    "Call",
    "ClientFaults",
    "DuplexSession",
    "DuplexSimulator",
    "Failure",
    "Fault",
    "Limits",
    "Quirks",
    "Reply",
    "Timing",
    "Turn",
    "silence",
    "tone",
]

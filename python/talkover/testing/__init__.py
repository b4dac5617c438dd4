"""Simulated speech services, for testing a voice application offline. See docs/testing.md."""

from talkover.testing.duplex.options import Limits, Quirks
from talkover.testing.duplex.session import DuplexSession
from talkover.testing.duplex.simulator import DuplexSimulator
from talkover.testing.openai.session import OpenAISession
from talkover.testing.openai.simulator import OpenAISimulator
from talkover.testing.openai.wire import OpenAIQuirks
from talkover.testing.options import Auth, Failure, Timing
from talkover.testing.script import Call, Reply, Turn
from talkover.testing.session import ClientFaults, Fault
from talkover.testing.sound import silence, tone
from talkover.testing.speech.asr import AsrSession, AsrSimulator
from talkover.testing.speech.ast import AstSession, AstSimulator
from talkover.testing.speech.dialogue import DialogueSession, DialogueSimulator
from talkover.testing.speech.service import SpeechQuirks
from talkover.testing.speech.tts import Synthesis, TtsSession, TtsSimulator
from talkover.testing.xiaozhi.device import XiaozhiDevice

__all__ = [
    "AsrSession",
    "AsrSimulator",
    "AstSession",
    "AstSimulator",
    "Auth",
    "Call",
    "ClientFaults",
    "DialogueSession",
    "DialogueSimulator",
    "DuplexSession",
    "DuplexSimulator",
    "Failure",
    "Fault",
    "Limits",
    "OpenAIQuirks",
    "OpenAISession",
    "OpenAISimulator",
    "Quirks",
    "Reply",
    "SpeechQuirks",
    "Synthesis",
    "Timing",
    "TtsSession",
    "TtsSimulator",
    "Turn",
    "XiaozhiDevice",
    "silence",
    "tone",
]

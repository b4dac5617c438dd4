"""What every speech-to-speech adapter shares, so that each only translates messages."""

from talkover.engines.realtime.conversation import Limits, RealtimeConversation

__all__ = ["Limits", "RealtimeConversation"]

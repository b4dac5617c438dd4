"""An engine made of four replaceable stages: voice detection, recognition, a language model, synthesis."""

from talkover.engines.cascade.detector import Detector
from talkover.engines.cascade.engine import Cascade
from talkover.engines.cascade.model import ChatModel
from talkover.engines.cascade.stages import Briefed, Stages

__all__ = ["Briefed", "Cascade", "ChatModel", "Detector", "Stages"]

"""Work that outlives a call: the gateway's running tasks, and the results that wait to be spoken."""

from talkover.server.desk.desk import TaskDesk
from talkover.server.desk.plan import choose_agent, make_plan

__all__ = ["TaskDesk", "choose_agent", "make_plan"]

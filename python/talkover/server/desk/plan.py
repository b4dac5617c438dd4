"""From the settings to an agent, and to the way in which calls meet it."""

from contextlib import AsyncExitStack

from talkover.agent.loading import load
from talkover.agent.running import check_agent
from talkover.agent.task import Agent
from talkover.server.config import Settings
from talkover.session.desk import Plan
from talkover.session.liaison.trigger import load_trigger


def choose_agent(settings: Settings, given: Agent | None, stack: AsyncExitStack) -> Agent | None:
    """The one given, else the one named, else the ready one. Raises `ConfigError`."""
    if given is None and settings.agent is not None:
        given = load(settings.agent, settings.folder)
    elif given is None:
        if settings.chat_agent is None:
            return None
        from talkover.agent.chat import ChatAgent

        ready = ChatAgent(settings.chat_agent)
        stack.push_async_callback(ready.aclose)
        given = ready.run
    check_agent(given)
    return given


def make_plan(settings: Settings, agent: Agent | None) -> Plan:
    """Raises `ConfigError` if the trigger is of no use."""
    if agent is None:
        return Plan(settings.tasks)
    voice = settings.profile == "voice"
    mode = settings.interaction_mode or ("frontend-agent" if voice else "speech-shell")
    if mode == "speech-shell":
        return Plan(settings.tasks, mode)
    delivery = settings.result_delivery or ("trigger_audio" if voice else "speech_text")
    return Plan(settings.tasks, mode, delivery, load_trigger(settings.tasks.trigger_audio_path))

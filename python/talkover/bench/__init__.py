"""Load a gateway with simulated devices, play its provider, and time the whole path."""

from talkover.bench.capacity import Capacity, find_capacity
from talkover.bench.run import Result, measure
from talkover.bench.scenario import Scenario
from talkover.bench.servers import Command, Gateway, Running, Server

__all__ = [
    "Capacity",
    "Command",
    "Gateway",
    "Result",
    "Running",
    "Scenario",
    "Server",
    "find_capacity",
    "measure",
]

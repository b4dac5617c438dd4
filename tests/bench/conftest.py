import shlex
import sys

import pytest

from talkover.bench import Command, Scenario, measure


@pytest.fixture(scope="session")
def peer(pytestconfig):
    """The command line of the tuned Python gateway, a server that shares no code with the bench."""
    script = pytestconfig.rootpath / "benches/peers/tuned.py"
    return shlex.join([sys.executable, str(script)]) + " {device_port} {provider_port}"


@pytest.fixture(scope="session")
def result(peer):
    """One short run, with an interruption and a burst."""
    return measure(Command(peer), Scenario(calls=8, seconds=6, reply_seconds=1, burst=3, ragged=True))

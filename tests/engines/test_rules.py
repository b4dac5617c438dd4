"""The rules of the stream contract that are about the shape of the code and of its tests."""

import inspect
import re
from pathlib import Path

import pytest

from talkover import speech
from talkover.engines.realtime.adapter import RealtimeAdapter
from talkover.engines.realtime.conversation import RealtimeConversation
from tests.library import KINDS
from tests.test_layers import ROOT, imported

TESTS = Path(__file__).parents[1]
LAST_RULE = 53
"""Those after it say how to go about a change."""
PACKAGES = {"dialogue": "duplex", "duplex": "dialogue"}


def test_s54_s58_the_contract_page_states_every_rule_and_a_test_cites_each():
    page = (TESTS.parent / "docs/stream-contract.md").read_text("utf-8")
    source = "".join(path.read_text("utf-8") for path in TESTS.rglob("test_*.py"))
    cited = "_".join(re.findall(r"def (test_\w+)", source)).upper().split("_")
    rules = {f"S{number}" for number in range(1, LAST_RULE + 1)}
    assert not rules - set(re.findall(r"\bS\d+\b", page))
    assert not rules - set(cited)


def test_s5_s6_each_adapter_is_a_transformer_with_a_config_of_its_own():
    adapters = [each for name in speech.__all__ if hasattr(each := getattr(speech, name), "transform")]
    configs = {str(inspect.signature(each).parameters["config"].annotation) for each in adapters}
    assert len(configs) == len({each.__module__ for each in adapters}) == 7


@pytest.mark.parametrize(("package", "other"), PACKAGES.items())
def test_s24_s26_neither_api_borrows_from_the_other_or_has_media_code_of_its_own(package, other):
    names = [name for path in (ROOT / "engines/doubao" / package).glob("*.py") for name in imported(path)]
    assert "talkover.engines.realtime.RealtimeConversation" in names
    assert not [name for name in names if f"doubao.{other}" in name or re.search("Decoder|Resampler", name)]
    [conversation] = [each for each in RealtimeConversation.__subclasses__() if package in each.__module__]
    assert not {"start", "lose", "_connect", "_redial"} & set(vars(conversation))


def test_s51_the_shared_suite_runs_over_every_realtime_adapter():
    public = [getattr(speech, name) for name in speech.__all__]
    adapters = {each for each in public if inspect.isclass(each) and issubclass(each, RealtimeAdapter)}
    assert {type(kind.adapter("ws://127.0.0.1:1")) for kind in KINDS.values()} == adapters

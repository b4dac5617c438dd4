import pytest

from talkover.bench import find_capacity
from talkover.errors import ProtocolError


def run(calls, *, pacing=1.0, uplink=1.0, intact=True, saturated=False):
    timings = {"pacing_ms": {"p99": pacing}, "uplink_ms": {"p99": uplink}}
    return {"calls": calls, "intact": intact, "load_saturated": saturated, **timings}


@pytest.mark.parametrize("start", [0, 1, 100, 1100, 30_000])
@pytest.mark.parametrize("truth", [0, 1, 7, 1100, 2750])
def test_the_search_comes_within_its_resolution(start, truth):
    found = find_capacity(lambda calls: run(calls, pacing=5.0 if calls <= truth else 5.1), start)
    assert 0.95 * truth <= found.calls <= truth
    assert found.limited_by == "server"
    assert len(found.runs) < 45


@pytest.mark.parametrize("fault", [{"uplink": 500}, {"intact": False}])
def test_steady_pacing_is_not_enough(fault):
    assert find_capacity(lambda calls: run(calls, **fault if calls > 10 else {}), 8).calls == 10


def test_a_saturated_load_generator_is_not_blamed_on_the_server():
    found = find_capacity(lambda calls: run(calls, saturated=calls > 10), 8)
    assert (found.calls, found.limited_by) == (10, "load")


def test_one_noisy_run_does_not_decide():
    pacings = iter([9.0, 1.0])
    found = find_capacity(lambda calls: run(calls, pacing=next(pacings)), 50, ceiling=50)
    assert (found.calls, found.limited_by) == (50, "ceiling")


def test_refused_calls_bound_the_search_unless_none_ever_came_up():
    def refusing(calls):
        if calls > 10:
            raise ProtocolError("server is full")
        return run(calls)

    assert find_capacity(refusing, 8).calls == 10
    with pytest.raises(ProtocolError):
        find_capacity(refusing, 11)

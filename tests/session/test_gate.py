import pytest

from talkover.session.gate import Gate, Hold


@pytest.mark.parametrize("hold", Hold)
def test_a51_a52_each_hold_shuts_the_gate_until_it_is_released(hold):
    gate = Gate()
    gate.hold(hold, 0)
    for other in set(Hold) - {hold}:
        gate.release(other)
    assert not gate.is_open(9, 10)
    gate.release(hold)
    assert gate.is_open(9, 10)


@pytest.mark.parametrize("hold", Hold)
def test_a53_only_an_expected_reply_expires_or_ends_with_an_interruption(hold):
    gate = Gate()
    gate.hold(hold, 5)
    assert gate.is_open(15, 10) == (hold is Hold.ANSWER)
    gate.interrupt()
    assert gate.is_open(5, 10) == (hold is Hold.ANSWER)

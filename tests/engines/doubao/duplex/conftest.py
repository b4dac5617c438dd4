from functools import partial

import pytest

from tests.by_hand import ByHand


@pytest.fixture
def by_hand(serve_duplex, place, monkeypatch):
    """`hand = await by_hand(**the duplex table)`."""
    return partial(ByHand.place, serve_duplex, place, monkeypatch)

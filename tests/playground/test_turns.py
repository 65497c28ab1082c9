"""The order in which the server answers calls that wait together."""

import asyncio
import threading

import pytest

from playground.server import turns


def gathered(calls):
    """The results of the (work, urgent) pairs, all asked for at once."""

    async def ask():
        order = turns.Turns()
        return await asyncio.gather(*(order.run(*call) for call in calls), return_exceptions=True)

    return asyncio.run(ask())


@pytest.fixture
def long_turns(monkeypatch):
    monkeypatch.setattr(turns, "_TURN_SECONDS", 60)


def test_an_urgent_call_waits_for_only_one_ordinary_call(long_turns):
    done = []
    names = ["view 1", "view 2", "view 3", "basis 1", "basis 2"]
    gathered([(lambda name=name: done.append(name), "basis" in name) for name in names])
    assert done == ["view 1", "basis 1", "basis 2", "view 2", "view 3"]


def test_a_slow_call_blocks_nobody():
    answered = threading.Event()
    assert gathered([(lambda: answered.wait(30), False), (answered.set, False)]) == [True, None]


def test_a_call_that_fails_passes_its_turn_on(long_turns):
    failure, answer = gathered([(lambda: 1 / 0, False), (lambda: 7, False)])
    assert (type(failure), answer) == (ZeroDivisionError, 7)

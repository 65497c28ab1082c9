"""The order in which the server answers calls that wait together."""

import asyncio
import threading

import pytest

from playground.server import turns


def gathered(calls):
    """The results of the (work, patience) pairs, all asked for at once."""

    async def ask():
        order = turns.Turns()
        return await asyncio.gather(*(order.run(*call) for call in calls), return_exceptions=True)

    return asyncio.run(ask())


@pytest.fixture
def long_turns(monkeypatch):
    monkeypatch.setattr(turns, "_TURN_SECONDS", 60)


def test_urgent_calls_go_first_and_patient_ones_last(long_turns):
    done = []
    names = ["view 1", "steps 1", "view 2", "view 3", "basis 1", "basis 2"]
    kinds = {"view": turns.ORDINARY, "steps": turns.PATIENT, "basis": turns.URGENT}
    gathered([(lambda name=name: done.append(name), kinds[name[:-2]]) for name in names])
    assert done == ["view 1", "basis 1", "basis 2", "view 2", "view 3", "steps 1"]


def test_a_slow_call_blocks_nobody():
    answered = threading.Event()
    assert gathered([(lambda: answered.wait(30), 0), (answered.set, 0)]) == [True, None]


def test_a_call_that_fails_passes_its_turn_on(long_turns):
    failure, answer = gathered([(lambda: 1 / 0, 0), (lambda: 7, 0)])
    assert (type(failure), answer) == (ZeroDivisionError, 7)

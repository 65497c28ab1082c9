"""Whose entries a full cache drops."""

import pytest

from engine import accounts
from engine.accounts import Claim
from playground.runs.fair_cache import Entry, FairCache


@pytest.fixture
def clock(monkeypatch):
    time = [0.0]

    def now():
        time[0] += 0.001
        return time[0]

    monkeypatch.setattr(accounts, "now", now)
    return time


def fill(cache, id, count, payloads=None):
    """A new visitor puts in `count` entries of 10 bytes."""
    with Claim().active():
        for key in range(count):
            cache.put({(id, key): Entry(key, 10, payloads[key] if payloads else object())})
        return cache.room()


def test_whoever_holds_most_loses_their_oldest(clock):
    cache = FairCache(800)
    fill(cache, "small", 10)
    assert fill(cache, "large", 500) == 700
    fill(cache, "later", 10)
    assert [cache.keys(id) for id in ("small", "large", "later")] == [
        [*range(10)],
        [*range(440, 500)],
        [*range(10)],
    ]


def test_among_small_holders_the_least_recent_loses(clock):
    cache = FairCache(800)
    for number in range(16):
        fill(cache, str(number), 5)
    cache.get("0", 0)
    fill(cache, "new", 5)
    assert [len(cache.keys(id)) for id in ("0", "1", "2", "new")] == [5, 0, 5, 5]


def test_a_visitor_who_has_left_holds_no_room(clock):
    cache = FairCache(800)
    fill(cache, "gone", 10)
    clock[0] += accounts.IDLE_SECONDS
    assert fill(cache, "here", 80) == 800
    assert [len(cache.keys(id)) for id in ("gone", "here")] == [0, 80]


def test_what_visitors_share_is_counted_once(clock):
    cache, payloads = FairCache(800), [object() for _ in range(80)]
    for number in range(20):
        fill(cache, str(number), 80, payloads)
    assert {len(cache.keys(str(number))) for number in range(20)} == {80}
    fill(cache, "other", 5)
    assert len({key for number in range(20) for key in cache.keys(str(number))}) == 75


def test_entries_that_come_together_stay_together(clock):
    cache = FairCache(100)
    cache.put({("old", 0): Entry(0, 10, object())})
    cache.put({(id, 0): Entry(id, 60, object()) for id in "ab"})
    assert [cache.get(id, 0) for id in ("old", "a", "b")] == [None, "a", "b"]

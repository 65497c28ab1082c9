"""Who the work is for, so that the model and the caches can be shared fairly among visitors."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

HALF_LIFE_SECONDS = 20.0  # of the record of a visitor's work
IDLE_SECONDS = 120.0  # after which a visitor's part of a cache is the first to go
CACHE_SHARES = 8  # a visitor who holds at most one of these loses nothing to one who holds more


def now() -> float:
    return time.perf_counter()


class Account:
    """One visitor's use of the model. Old work fades, so no long job waits for ever."""

    def __init__(self) -> None:
        self._balance = (0.0, now())

    def used(self, at: float) -> float:
        """Seconds of the model's time."""
        seconds, since = self._balance
        return float(seconds * 0.5 ** ((at - since) / HALF_LIFE_SECONDS))

    def charge(self, seconds: float) -> None:
        at = now()
        self._balance = (max(0.0, self.used(at) + seconds), at)


class Withdrawn(Exception):
    """It ends the runs of a claim that nobody wants any more."""


@dataclass(eq=False)
class Claim:
    """One piece of work on an account. Runs that start while it is active belong to it."""

    account: Account = field(default_factory=Account)
    withdrawn: bool = False
    place: int = 0  # among the claims that the scheduler has set aside, from 1; else 0
    served_at: float = 0.0  # by `now`

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


PROGRAM = Claim()  # of a program that calls the engine for itself
_ACTIVE: ContextVar[Claim] = ContextVar("claim", default=PROGRAM)


def active_claim() -> Claim:
    return _ACTIVE.get()


@dataclass(eq=False)
class Holding:
    """An account's part of a cache."""

    account: Account
    nbytes: int = 0
    used_at: float = 0.0


H = TypeVar("H", bound=Holding)


def next_to_lose(holdings: Collection[H], capacity: int) -> H:
    """The part from which a full cache drops an entry.

    First an idle visitor's; then that of whoever holds most, if that is over their share; and
    otherwise the least recent visitor's, since an equal sliver each would be of use to nobody.
    """
    least_recent = min(holdings, key=attrgetter("used_at"))
    largest = max(holdings, key=attrgetter("nbytes"))
    is_idle = now() - least_recent.used_at > IDLE_SECONDS
    is_over = largest.nbytes > capacity / CACHE_SHARES
    return largest if is_over and not is_idle else least_recent

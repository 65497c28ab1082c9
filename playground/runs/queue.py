"""The queue for the model: a few jobs run, the others wait, and each of those knows its place."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from engine import LIMITS, accounts
from engine.accounts import Account, Claim, active_claim

LONG_SECONDS = 2.0  # after which a job counts as long, and its place goes to the next
UNDER_WAY = 3  # jobs for each place, with the long ones. Each holds a KV cache.
_LOOK_SECONDS = 0.25


@dataclass(eq=False)
class _Ticket:
    claim: Claim
    admitted: threading.Event = field(default_factory=threading.Event)
    since: float = 0.0  # it was admitted
    place: int = 0


class AdmissionQueue:
    """With `overtaking`, long jobs go on beside the places, and the scheduler puts them last."""

    def __init__(self, overtaking: bool = True) -> None:
        self._overtaking = overtaking
        self._running: list[_Ticket] = []
        self._waiting: list[_Ticket] = []
        self._lock = threading.Lock()

    @contextmanager
    def turn(self, waiting: Callable[[int], None] = lambda place: None) -> Iterator[None]:
        """Wait, telling `waiting` the place, from 1. It may raise to leave the queue."""
        ticket = _Ticket(active_claim())
        try:
            with self._lock:
                self._waiting.append(ticket)
                self._admit()
            while not ticket.admitted.is_set():
                waiting(ticket.place)
                if not ticket.admitted.wait(_LOOK_SECONDS) and ticket.place == 1:
                    with self._lock:  # a job may have become long meanwhile
                        self._admit()
            yield
        finally:
            with self._lock:
                (self._running if ticket.admitted.is_set() else self._waiting).remove(ticket)
                self._admit()

    def _admit(self) -> None:
        now, places = accounts.now(), LIMITS.running_jobs
        long_before = now - LONG_SECONDS if self._overtaking else -float("inf")
        short = sum(ticket.since >= long_before for ticket in self._running)
        free = min(places - short, UNDER_WAY * places - len(self._running))
        place = 0
        for rank, ticket in self._in_order():
            if free > 0 and rank < places:
                free -= 1
                self._waiting.remove(ticket)
                self._running.append(ticket)
                ticket.since = now
                ticket.admitted.set()
            else:
                ticket.place = place = place + 1

    def _in_order(self) -> list[tuple[int, _Ticket]]:
        """Those that wait, ranked by how many of their visitor's jobs came before them."""
        earlier, ranked = dict[Account, int](), []
        for ticket in (*self._running, *self._waiting):
            account = ticket.claim.account
            rank = earlier[account] = earlier.get(account, -1) + 1
            if not ticket.admitted.is_set():
                ranked.append((rank, ticket))
        return sorted(ranked, key=lambda each: each[0])

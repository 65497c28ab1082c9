"""The queue for the model: a few jobs run, a bounded number wait, and each knows its place."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from engine import LIMITS, DecodingError

_LOOK_SECONDS = 0.1


class AdmissionQueue:
    def __init__(self) -> None:
        self._tickets: list[object] = []  # those that run, then those that wait
        self._moved = threading.Condition()

    @property
    def running(self) -> int:
        return min(len(self._tickets), LIMITS.running_jobs)

    @contextmanager
    def turn(self, waiting: Callable[[int], None] = lambda place: None) -> Iterator[None]:
        """Wait, telling `waiting` the place, from 1. It may raise to leave the queue."""
        ticket = object()
        try:
            with self._moved:
                if len(self._tickets) >= LIMITS.running_jobs + LIMITS.waiting_jobs:
                    raise DecodingError(
                        f"The queue is full, with {LIMITS.waiting_jobs} waiting. Try again in "
                        "a moment."
                    )
                self._tickets.append(ticket)
                while (place := self._tickets.index(ticket) + 1 - LIMITS.running_jobs) > 0:
                    waiting(place)
                    self._moved.wait(_LOOK_SECONDS)
            yield
        finally:
            with self._moved:
                self._tickets = [each for each in self._tickets if each is not ticket]
                self._moved.notify_all()

"""Calls take turns, because many threads that share Python's lock only slow each other."""

import asyncio
import heapq
import itertools
import math
import time
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

T = TypeVar("T")
# For how many seconds a call lets later ones go first.
URGENT, ORDINARY, PATIENT = -math.inf, 0.0, 5.0
_TURN_SECONDS = 0.05  # a call that needs longer goes on beside the others, so it blocks nobody


class Turns:
    def __init__(self) -> None:
        self._is_taken = False
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._numbers = itertools.count()

    async def run(self, work: Callable[[], T], patience: float) -> T:
        """An urgent call waits for at most one call of another kind."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (time.monotonic() + patience, next(self._numbers), turn))
        if not self._is_taken:
            self._pass_on()
        try:
            await turn
            running = asyncio.ensure_future(run_in_threadpool(work))
            await asyncio.wait([running], timeout=_TURN_SECONDS)
        finally:
            if not turn.cancelled():
                self._pass_on()
        return await running

    def _pass_on(self) -> None:
        self._is_taken = False
        while self._waiting and not self._is_taken:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                turn.set_result(None)
                self._is_taken = True

"""Calls take turns, because many threads that share Python's lock only slow each other."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

T = TypeVar("T")
_TURN_SECONDS = 0.05  # a call that needs longer goes on beside the others, so it blocks nobody


class Turns:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._ordinary = asyncio.Lock()  # only one ordinary call at a time waits for the turn

    async def run(self, work: Callable[[], T], urgent: bool) -> T:
        """An urgent call waits for at most one ordinary call."""
        async with nullcontext() if urgent else self._ordinary, self._turn:
            running = asyncio.ensure_future(run_in_threadpool(work))
            await asyncio.wait([running], timeout=_TURN_SECONDS)
        return await running

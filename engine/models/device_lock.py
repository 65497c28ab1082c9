"""Keeping threads apart on a device that cannot serve two. Nothing here imports torch."""

import threading
from contextlib import AbstractContextManager, nullcontext

_SINGLE_THREADED = {"mps"}  # two threads can abort the process there (pytorch/pytorch#197805)
_LOCK = threading.RLock()


def using(*devices: str) -> AbstractContextManager[object]:
    """Hold it around any work on these devices. Take it last, and wait for nothing inside it."""
    return nullcontext() if _SINGLE_THREADED.isdisjoint(devices) else _LOCK

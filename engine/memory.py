"""Keeping glibc's allocator from holding memory that nothing uses. Elsewhere these do nothing."""

import ctypes
import gc
import sys

_M_ARENA_MAX = -8


def _glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def give_back() -> None:
    """Release the holes that converting or unloading weights leaves."""
    gc.collect()
    _glibc("malloc_trim", 0)


def share_one_heap() -> None:
    """Call it before threads start. Each would get a heap whose holes no other thread can fill."""
    _glibc("mallopt", _M_ARENA_MAX, 1)

"""Keeping glibc's allocator from holding memory that nothing uses. Elsewhere these do nothing."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def release_memory() -> None:
    """Release the holes that converting or unloading weights leaves."""
    gc.collect()
    _glibc("malloc_trim", 0)


def share_one_heap() -> None:
    """Call it before threads start. Each would get a heap whose holes no other thread can fill."""
    _glibc("mallopt", _M_ARENA_MAX, 1)
    # A KV cache is mapped alone, so that it leaves no hole. A step's arrays stay on the heap, which
    # is not trimmed between steps, so that their pages are not faulted in again.
    _glibc("mallopt", _M_MMAP_THRESHOLD, 4 << 20)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 64 << 20)

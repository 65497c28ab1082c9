"""Building the C sources for this processor, and loading them. Nothing here imports torch."""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from ctypes import c_double, c_int64, c_void_p
from pathlib import Path

import numpy as np

from engine.samplers import exponential
from engine.samplers.exponential import Array

SOURCES = Path(__file__).with_name("csrc")
FLAGS = ("-O3", "-pthread", "-fno-trapping-math", "-fno-math-errno")
# On Arm the kernel needs only what every such processor has.
_FOR_THIS_PROCESSOR = ("-march=native",) if platform.machine() == "x86_64" else ()

_POINTER, _COUNT = c_void_p, c_int64
_SIGNATURES = {
    "forward": [_POINTER, _POINTER, _COUNT, _POINTER, _POINTER, _POINTER, _POINTER, _COUNT],
    "linear": [_POINTER, _POINTER, _COUNT, _POINTER, _COUNT],
    "packed_bytes": [_COUNT, _COUNT],
    "pack": [_POINTER, _COUNT, _COUNT, _POINTER],
    "likeliest": [_POINTER, _COUNT, _COUNT, _COUNT, _POINTER, _POINTER],
    "weigh": [_POINTER, _COUNT, c_double, _POINTER, _POINTER, _POINTER],
}


@functools.cache
def library() -> ctypes.CDLL | None:
    """The kernel, or None on Windows and where neither gcc nor clang is installed."""
    found = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), "cc")
    compiler = shlex.split(os.environ.get("CC", "")) or [found]
    return None if sys.platform == "win32" else load(compiler)


def load(compiler: list[str]) -> ctypes.CDLL | None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        kernel = _cached_or_built(compiler, cache / "decoding-playground")
    except FileNotFoundError:  # there is no compiler, which each trace says
        return None
    except (OSError, subprocess.SubprocessError) as error:
        printed = (getattr(error, "stderr", None) or b"").decode(errors="replace")
        logging.getLogger(__name__).warning("The kernel could not be built: %s", printed or error)
        return None
    for name, arguments in _SIGNATURES.items():
        getattr(kernel, name).argtypes = arguments
    kernel.packed_bytes.restype = kernel.lanes.restype = _COUNT
    exponential.offer(functools.partial(weigh, kernel))
    return kernel


def _cached_or_built(compiler: list[str], folder: Path) -> ctypes.CDLL:
    """A file's name ends in the digest of its bytes, since loading a damaged one kills Python."""

    def run(*arguments: str) -> bytes:
        command = [*compiler, *FLAGS, *_FOR_THIS_PROCESSOR, *arguments]
        return subprocess.run(command, check=True, capture_output=True, timeout=120).stdout

    # The predefined macros name the compiler and every feature of this processor.
    macros = run("-dM", "-E", "-x", "c", os.devnull)
    sources = [file.read_bytes() for file in sorted(SOURCES.glob("*.[ch]"))]
    name = "kernel-" + _digest(b"".join([*sorted(macros.splitlines()), *sources, b"%a" % (FLAGS,)]))
    with suppress(OSError):
        for file in folder.glob(f"{name}-*.so"):
            if file.stem == f"{name}-{_digest(file.read_bytes())}":
                return ctypes.CDLL(str(file))
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, f"{name}.so")
        wide = ["-mprefer-vector-width=512"] if b"__AVX512F__" in macros else []
        run(*wide, "-shared", "-fPIC", *map(str, SOURCES.glob("*.c")), "-o", str(built), "-lm")
        with suppress(OSError):  # a cache that is full, or cannot be written
            return ctypes.CDLL(str(_keep(built, folder)))
        return ctypes.CDLL(str(built))


def _keep(built: Path, folder: Path) -> Path:
    """Copy `built` into the cache in one step, since another process may be using that file."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as unfinished:
        copy = Path(shutil.copy(built, unfinished))
        return copy.replace(folder / f"{built.stem}-{_digest(built.read_bytes())}.so")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def weigh(kernel: ctypes.CDLL, logits: Array, top: float) -> tuple[Array, Array]:
    """`exponential.in_numpy`, compiled."""
    values, sums = np.empty_like(logits), np.zeros((2, exponential.LANES))
    table = exponential.TABLE.ctypes.data
    kernel.weigh(logits.ctypes.data, len(logits), top, table, values.ctypes.data, sums.ctypes.data)
    return values, sums

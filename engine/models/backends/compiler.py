"""Building the C sources for this processor, and loading them. Nothing here imports torch."""

import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from ctypes import c_double, c_int64, c_void_p
from pathlib import Path

import numpy as np

from engine.samplers import exponential
from engine.samplers.exponential import Array

_FLAGS = ("-O3", "-march=native", "-fopenmp", "-fno-trapping-math", "-fno-math-errno")


def _build(compiler: list[str], folder: Path) -> ctypes.CDLL:
    sources = [Path(__file__).with_name(name) for name in ("kernel.c", "exponential.c")]

    def run(*arguments: str) -> bytes:
        command = [*compiler, *_FLAGS, *arguments]
        return subprocess.run(command, check=True, capture_output=True, timeout=120).stdout

    # The predefined macros name the compiler and every feature of this processor.
    macros = run("-dM", "-E", str(sources[0]))
    wide = ["-mprefer-vector-width=512"] if b"__AVX512F__" in macros else []
    identity = b"".join(
        [*sorted(macros.splitlines()), *map(Path.read_bytes, sources), repr(_FLAGS).encode()]
    )
    built = folder / f"kernel-{hashlib.sha256(identity).hexdigest()[:16]}.so"
    if not built.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            unfinished = Path(scratch) / built.name
            run(*wide, "-shared", "-fPIC", *map(str, sources), "-o", str(unfinished), "-lm")
            unfinished.replace(built)
    return ctypes.CDLL(str(built))


@functools.cache
def library() -> ctypes.CDLL | None:
    """The kernel, or None without Linux and a C compiler that has OpenMP."""
    compiler = shlex.split(os.environ.get("CC", "")) or [shutil.which("cc") or "gcc"]
    # Apple's torch brings its own OpenMP, and a second one in the process aborts it.
    return load(compiler) if sys.platform == "linux" else None


def load(compiler: list[str]) -> ctypes.CDLL | None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        try:
            kernel = _build(compiler, cache / "decoding-playground")
        except OSError:  # a home that cannot be written
            with tempfile.TemporaryDirectory() as folder:
                kernel = _build(compiler, Path(folder))
    except (OSError, subprocess.SubprocessError):
        return None
    kernel.lanes.restype = c_int64
    kernel.forward.argtypes = [c_void_p]
    kernel.linear.argtypes = [c_void_p, c_void_p, c_int64, c_void_p, c_void_p, c_int64]
    kernel.weigh.argtypes = [c_void_p, c_int64, c_double, c_void_p, c_void_p, c_void_p]
    exponential.offer(functools.partial(weigh, kernel))
    return kernel


def weigh(kernel: ctypes.CDLL, logits: Array, top: float) -> tuple[Array, Array]:
    """`exponential.in_numpy`, compiled."""
    values, sums = np.empty_like(logits), np.zeros((2, exponential.LANES))
    table = exponential.TABLE.ctypes.data
    kernel.weigh(logits.ctypes.data, len(logits), top, table, values.ctypes.data, sums.ctypes.data)
    return values, sums

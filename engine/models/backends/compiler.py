"""Building kernel.c for this processor, and loading it. Nothing here imports torch."""

import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from ctypes import c_int64, c_void_p
from pathlib import Path

_FLAGS = ("-O3", "-march=native", "-fopenmp", "-fno-trapping-math", "-fno-math-errno")


def _build(compiler: list[str], folder: Path) -> ctypes.CDLL:
    source = Path(__file__).with_name("kernel.c")

    def run(*arguments: str) -> bytes:
        command = [*compiler, *_FLAGS, *arguments]
        return subprocess.run(command, check=True, capture_output=True, timeout=120).stdout

    # The predefined macros name the compiler and every feature of this processor.
    macros = run("-dM", "-E", str(source))
    wide = ["-mprefer-vector-width=512"] if b"__AVX512F__" in macros else []
    identity = b"".join([*sorted(macros.splitlines()), source.read_bytes(), repr(_FLAGS).encode()])
    built = folder / f"kernel-{hashlib.sha256(identity).hexdigest()[:16]}.so"
    if not built.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            unfinished = Path(scratch) / built.name
            run(*wide, "-shared", "-fPIC", str(source), "-o", str(unfinished), "-lm")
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
    return kernel

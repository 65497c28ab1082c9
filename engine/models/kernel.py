"""Building kernel.c for this processor, and the layouts that Python shares with it."""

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

import torch
from torch import Tensor

_FLAGS = ("-O3", "-march=native", "-fopenmp", "-fno-trapping-math", "-fno-math-errno")


def _struct(pointers: str, counts: str) -> list[tuple[str, type]]:
    return [(n, c_void_p) for n in pointers.split()] + [(n, c_int64) for n in counts.split()]


class Matrix(ctypes.Structure):
    _fields_ = _struct("weights bias", "inputs outputs")


class Layer(ctypes.Structure):
    _fields_ = (
        *_struct("attention_norm head_norm mlp_norm", ""),
        *((name, Matrix) for name in ("qkv", "out", "gate_up", "down")),
        ("window", c_int64),
    )


class Pass(ctypes.Structure):
    _fields_ = (
        *_struct(
            "layers nodes turn x states narrow wide tiles",
            "layer_count node_count heads kv_heads size threads",
        ),
        ("eps", c_double),
    )


def _build(compiler: list[str], folder: Path) -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".c")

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


def fits_bfloat16(weight: Tensor) -> bool:
    return weight.dtype == torch.bfloat16 or torch.equal(weight.bfloat16().to(weight.dtype), weight)


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


class Packed:
    """A matrix in the kernel's layout. Calling it multiplies float32 rows."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        kernel = library()
        assert kernel is not None
        self.kernel, lanes = kernel, kernel.lanes()
        self.outputs, self.inputs = weight.shape
        padded = torch.nn.functional.pad(weight.bfloat16(), (0, 0, 0, -self.outputs % (2 * lanes)))
        self.weights = padded.view(-1, 2, lanes, self.inputs).permute(0, 3, 2, 1).contiguous()
        self.bias = None if bias is None else bias.to(torch.float32, copy=True)
        self.matrix = Matrix(address(self.weights), address(self.bias), self.inputs, self.outputs)

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.dim() != 2 or rows.shape[1] != self.inputs:
            raise ValueError(f"Expected rows of {self.inputs}; got {tuple(rows.shape)}.")
        rows = rows.float().contiguous()
        result, tiles = rows.new_empty(len(rows), self.outputs), torch.empty_like(rows)
        self.kernel.linear(
            ctypes.addressof(self.matrix),
            address(rows),
            len(rows),
            address(result),
            address(tiles),
            torch.get_num_threads(),
        )
        return result

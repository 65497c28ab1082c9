"""What Python shares with the C kernel: its layouts, its matrices and its number of threads."""

import ctypes
import functools
import math
import threading
from ctypes import c_double, c_int64, c_void_p

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.models.backends.compiler import library, load

__all__ = [
    "Floats",
    "LayerStruct",
    "Matrix",
    "Packed",
    "StackStruct",
    "address",
    "aligned",
    "fits_bfloat16",
    "gated",
    "library",
    "load",
    "threads",
]

Floats = NDArray[np.float32]
_LINE = 64  # bytes
_CHUNK = 16  # inputs, as in multiply.h


def _struct(pointers: str, counts: str) -> list[tuple[str, type]]:
    return [(n, c_void_p) for n in pointers.split()] + [(n, c_int64) for n in counts.split()]


class Matrix(ctypes.Structure):
    _fields_ = _struct("weights bias", "inputs outputs")


class LayerStruct(ctypes.Structure):
    _fields_ = (
        *_struct("attention_norm head_norm mlp_norm", ""),
        *((name, Matrix) for name in ("qkv", "out", "gate_up", "down")),
        ("window", c_int64),
    )


class StackStruct(ctypes.Structure):
    _fields_ = (
        *_struct("layers frequencies final_norm beside_norm", "layer_count heads kv_heads size"),
        ("eps", c_double),
        ("rope_scale", c_double),
    )


@functools.cache
def usable_cores() -> int:
    """Within a container's CPU quota, of which torch knows nothing."""
    return int(joblib.cpu_count())


def threads() -> int:
    return min(torch.get_num_threads(), usable_cores())


def fits_bfloat16(weight: Tensor) -> bool:
    return weight.dtype == torch.bfloat16 or torch.equal(weight.bfloat16().to(weight.dtype), weight)


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


def aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape)
    room = np.zeros(size + _LINE // 4, np.float32)
    return room[-room.ctypes.data % _LINE // 4 :][:size].reshape(shape)


class _HugePages:
    """Room for matrices. numpy asks Linux for huge pages, but only for a large array."""

    _BLOCK = 1 << 25

    def __init__(self) -> None:
        self._free, self._lock = np.empty(0, np.uint8), threading.Lock()

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` bytes that start on a cache line. A block is freed with its last matrix."""
        with self._lock:
            if len(self._free) < size + _LINE:
                self._free = np.empty(max(size + _LINE, self._BLOCK), np.uint8)
            start = -self._free.ctypes.data % _LINE
            taken, self._free = self._free[start : start + size], self._free[start + size :]
        return taken


_MEMORY = _HugePages()


def gated(both: Tensor) -> Tensor:
    """The weights or biases of a gate and an up projection, in the order of a gated matrix."""
    kernel = library()
    assert kernel is not None
    halves = torch.unflatten(both, 0, (2, -1))
    padding = halves.new_zeros(2, -halves.shape[1] % _CHUNK, *both.shape[1:])
    panels = torch.unflatten(torch.cat([halves, padding], 1), 1, (-1, kernel.lanes()))
    return panels.transpose(0, 1).flatten(0, 2)


class Packed:
    """A matrix in the kernel's layout. Calling it multiplies float32 rows."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        kernel, source = library(), weight.bfloat16().contiguous()
        assert kernel is not None
        self.kernel = kernel
        self.outputs, self.inputs = weight.shape
        self.weights = _MEMORY.take(kernel.packed_bytes(self.inputs, self.outputs))
        kernel.pack(address(source), self.inputs, self.outputs, self.weights.ctypes.data)
        self.bias = None if bias is None else bias.to(torch.float32, copy=True)
        self.matrix = Matrix(
            self.weights.ctypes.data, address(self.bias), self.inputs, self.outputs
        )

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.times(rows.detach().float().numpy()))

    def times(self, rows: Floats) -> Floats:
        if rows.ndim != 2 or rows.shape[1] != self.inputs:
            raise ValueError(f"Expected rows of {self.inputs}; got {rows.shape}.")
        rows = np.ascontiguousarray(rows, np.float32)
        result = np.empty((len(rows), self.outputs), np.float32)
        matrix = ctypes.addressof(self.matrix)
        if not self.kernel.linear(
            matrix, rows.ctypes.data, len(rows), result.ctypes.data, threads()
        ):
            raise MemoryError
        return result

"""The layouts that Python shares with kernel.c."""

import ctypes
from ctypes import c_double, c_int64, c_void_p

import torch
from torch import Tensor

from engine.models.backends.compiler import library, load

__all__ = [
    "LayerStruct",
    "Matrix",
    "Packed",
    "PassStruct",
    "address",
    "fits_bfloat16",
    "library",
    "load",
]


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


class PassStruct(ctypes.Structure):
    _fields_ = (
        *_struct(
            "layers nodes turn x states narrow wide tiles beside beside_norm",
            "layer_count node_count heads kv_heads size threads",
        ),
        ("eps", c_double),
    )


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

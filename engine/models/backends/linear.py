"""The matrix product, in the quickest form that leaves the weights as they are."""

import functools
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

Linear = Callable[[Tensor], Tensor]
MakeLinear = Callable[[Tensor, Tensor | None], Linear]  # from a weight and a bias


@functools.cache
def can_pack() -> bool:
    """Whether FBGEMM's kernel works here. It needs x86, and torch may drop it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return bool(packed(torch.eye(8), None)(torch.ones(1, 8)).eq(1).all())
    except (AttributeError, RuntimeError):
        return False


def fits_half(weight: Tensor) -> bool:
    """Whether float16 holds `weight` exactly, but for rounding among its subnormals."""
    if weight.dtype == torch.float16:
        return True
    blocks = weight.flatten().split(1 << 20)
    return all(float((part.half().float() - part).abs().max()) <= 2**-25 for part in blocks)


def packed(weight: Tensor, bias: Tensor | None) -> Linear:
    """Weights stored in 16 bits and multiplied in float32: half the memory to read each pass."""
    bias = None if bias is None else bias.float()
    matrix = torch.ops.quantized.linear_prepack_fp16(weight.float(), bias)
    multiply = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda rows: multiply(rows, matrix)


def plain(weight: Tensor, bias: Tensor | None, dtype: torch.dtype, device: torch.device) -> Linear:
    matrix = weight.to(device, dtype, copy=True)  # the source may be changed or saved again
    offset = None if bias is None else bias.to(device, dtype, copy=True)
    return lambda rows: torch.nn.functional.linear(rows, matrix, offset)

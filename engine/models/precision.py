"""Noticing where half precision spoils a model's logits. Nothing here imports torch."""

import numpy as np
from numpy.typing import NDArray

from engine.errors import DecodingError
from engine.models.spec import ModelInfo

_MANTISSA_BITS = {"bfloat16": 7, "float16": 10}
_VISIBLE_STEP = 0.25  # between neighbouring logits: one step changes a probability by 28%
_RIVAL = 2.0  # a token this near the top has over an eighth of the favourite's probability
_ROWS_EXAMINED = 4  # of a pass, so that a large tree costs no more than a small one


def require_numbers(info: ModelInfo, logits: NDArray[np.float32]) -> None:
    """An activation that overflows makes its whole row NaN, so one column shows it."""
    if info.dtype == "float16" and np.isnan(logits[:, 0]).any():
        raise DecodingError(
            f"The logits of {info.name} are NaN in float16, which holds no number above 65,504. "
            "Use --dtype bfloat16 or --dtype float32.",
            "dtype",
        )


def rounding_warning(info: ModelInfo, logits: NDArray[np.float32]) -> str | None:
    """A warning if the dtype's steps are wide where several tokens compete.

    The steps grow with a number's size. GPT-2's logits lie near −100, where bfloat16 steps by 0.5.
    """
    if info.dtype not in _MANTISSA_BITS:
        return None
    coarse_from = _VISIBLE_STEP * 2 ** _MANTISSA_BITS[info.dtype]
    for row in logits[:: -(-len(logits) // _ROWS_EXAMINED) or 1]:
        if abs(top := row.max()) >= coarse_from and np.count_nonzero(row > top - _RIVAL) > 1:
            return (
                f"In {info.dtype}, logits of {info.name} are rounded to steps of {_VISIBLE_STEP} "
                "or more. That visibly changes the probabilities, and can make tokens tie. "
                "Use --dtype float32 to avoid it."
            )
    return None

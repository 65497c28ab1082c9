"""The fast path with its layers run by kernel.c, in one call a pass."""

import ctypes
from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.models.backends import kernel
from engine.models.backends.attention import Placement
from engine.models.backends.fast import FastModel, Layer
from engine.models.backends.kernel import Packed, address
from engine.models.backends.linear import Linear
from engine.models.hub import Progress, silent
from engine.models.spec import ModelInfo, ModelSpec


class Stack:
    """Layers whose matrices are `Packed`, as the kernel sees them."""

    def __init__(
        self, layers: Sequence[Layer], heads: int, kv_heads: int, size: int, eps: float
    ) -> None:
        self.layers, self._sizes, self._eps = layers, (heads, kv_heads, size), eps
        structs = [
            kernel.LayerStruct(
                *map(address, (layer.attention_norm, layer.head_norm, layer.mlp_norm)),
                *(
                    cast(Packed, m).matrix
                    for m in (layer.qkv, layer.out, layer.gate_up, layer.down)
                ),
                layer.window or 0,
            )
            for layer in layers
        ]
        self._structs, first = (kernel.LayerStruct * len(structs))(*structs), structs[0]
        self._narrow = max(first.qkv.inputs, first.out.inputs, first.down.inputs)
        self._wide = max(first.qkv.outputs, first.gate_up.outputs)

    def run(
        self,
        x: Tensor,
        turn: Tensor,
        places: Sequence[Placement],
        wanted: Collection[int] = (),
        beside: tuple[Tensor, Tensor] | None = None,
    ) -> dict[int, Tensor]:
        """Turn `x` into the last layer's output, and return the input of each layer in `wanted`.

        `beside` is a second input to attention, with the weight of its norm.
        """
        paths = [place.paths() for place in places]
        nodes = np.concatenate([_nodes(*pair) for pair in zip(places, paths, strict=True)])
        states = {index: torch.empty_like(x) for index in wanted}
        targets = [address(states.get(index)) for index in range(len(self.layers))]
        copies = (ctypes.c_void_p * len(targets))(*targets)
        scratch = [x.new_empty(len(x), width) for width in (self._narrow, self._wide, self._narrow)]
        work = kernel.PassStruct(
            ctypes.addressof(self._structs),
            nodes.ctypes.data,
            address(turn),
            address(x),
            ctypes.addressof(copies),
            *map(address, (*scratch, *(beside or (None, None)))),
            *(len(self.layers), len(x), *self._sizes),
            torch.get_num_threads(),
            self._eps,
        )
        cast(Packed, self.layers[0].qkv).kernel.forward(ctypes.addressof(work))
        return states


class NativeModel(FastModel):
    def __init__(
        self, spec: ModelSpec, info: ModelInfo, source: Any, progress: Progress = silent
    ) -> None:
        super().__init__(spec, info, source, Packed, progress)
        self._stack = Stack(self.layers, self.heads, self.kv_heads, self.size, self.eps)

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        return Packed(weight, bias)  # a drafter's weights may be rounded: it only guesses

    def _run_layers(
        self, x: Tensor, turn: Tensor, places: Sequence[Placement], wanted: set[int]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        return x, self._stack.run(x, turn, places, wanted)


def _nodes(place: Placement, paths: NDArray[np.int32]) -> NDArray[np.int64]:
    """kernel.c's `Node` for each node of one request."""
    nodes = np.empty((len(paths), 4), np.int64)
    nodes[:, 0] = place.cache.buffer.data_ptr()
    nodes[:, 1] = paths.ctypes.data + np.arange(len(paths)) * paths.strides[0]
    nodes[:, 2] = place.cache.buffer.shape[2]
    nodes[:, 3] = place.depths
    return nodes

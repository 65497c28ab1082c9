"""The fast path with its layers run by kernel.c, in one call a pass."""

import ctypes
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.models import kernel
from engine.models.attention import Placement
from engine.models.card import Card, ModelInfo
from engine.models.fast import FastModel
from engine.models.hub import Progress, silent
from engine.models.kernel import Packed, address
from engine.models.linear import Linear


class NativeModel(FastModel):
    def __init__(
        self, card: Card, info: ModelInfo, source: Any, progress: Progress = silent
    ) -> None:
        super().__init__(card, info, source, Packed, progress)
        layers = [
            kernel.Layer(
                *map(address, (layer.attention_norm, layer.head_norm, layer.mlp_norm)),
                *(
                    cast(Packed, m).matrix
                    for m in (layer.qkv, layer.out, layer.gate_up, layer.down)
                ),
                layer.window or 0,
            )
            for layer in self.layers
        ]
        self._layers = (kernel.Layer * len(layers))(*layers)
        first = layers[0]
        self._narrow = max(first.qkv.inputs, first.out.inputs, first.down.inputs)
        self._wide = max(first.qkv.outputs, first.gate_up.outputs)

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        return Packed(weight, bias)  # a drafter's weights may be rounded: it only guesses

    def _run_layers(
        self, x: Tensor, turn: Tensor, places: Sequence[Placement], wanted: set[int]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        paths = [place.paths() for place in places]
        nodes = np.concatenate([_nodes(*pair) for pair in zip(places, paths, strict=True)])
        states = {index: torch.empty_like(x) for index in wanted}
        targets = [address(states.get(index)) for index in range(len(self.layers))]
        copies = (ctypes.c_void_p * len(targets))(*targets)
        scratch = [x.new_empty(len(x), width) for width in (self._narrow, self._wide, self._narrow)]
        work = kernel.Pass(
            ctypes.addressof(self._layers),
            nodes.ctypes.data,
            address(turn),
            address(x),
            ctypes.addressof(copies),
            *map(address, scratch),
            *(len(self.layers), len(x), self.heads, self.kv_heads, self.size),
            torch.get_num_threads(),
            self.eps,
        )
        cast(Packed, self.head).kernel.forward(ctypes.addressof(work))
        return x, states


def _nodes(place: Placement, paths: NDArray[np.int32]) -> NDArray[np.int64]:
    """kernel.c's `Node` for each node of one request."""
    nodes = np.empty((len(paths), 4), np.int64)
    nodes[:, 0] = place.cache.buffer.data_ptr()
    nodes[:, 1] = paths.ctypes.data + np.arange(len(paths)) * paths.strides[0]
    nodes[:, 2] = place.cache.buffer.shape[2]
    nodes[:, 3] = place.depths
    return nodes

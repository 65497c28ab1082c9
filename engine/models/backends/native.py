"""The fast path with its layers run by the C kernel, in one call a pass.

Around that call the arrays are numpy's. torch would wake threads of its own for them, which then
spin on the cores that the kernel needs.
"""

import ctypes
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from engine.models.backends import kernel
from engine.models.backends.attention import Placement, SlotCache
from engine.models.backends.fast import FastModel, Layer
from engine.models.backends.kernel import Floats, Packed, address
from engine.models.backends.linear import Linear
from engine.models.hub import Progress, silent
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Request, Scores


@dataclass(frozen=True)
class StackShape:
    heads: int
    kv_heads: int
    size: int  # of a head
    eps: float
    frequencies: Tensor  # of the rotary embedding
    rope_scale: float


class Stack:
    """Layers whose matrices are `Packed`, and the norm after them, as the kernel sees them.

    With `beside_norm`, attention has a second input, which that weight norms.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        shape: StackShape,
        final_norm: Tensor,
        beside_norm: Tensor | None = None,
    ) -> None:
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
        self.layers, self._kernel = layers, cast(Packed, layers[0].qkv).kernel
        self._structs = (kernel.LayerStruct * len(structs))(*structs)
        self._vectors = (shape.frequencies.float().contiguous(), final_norm, beside_norm)
        self._stack = kernel.StackStruct(
            ctypes.addressof(self._structs),
            *map(address, self._vectors),
            *(len(layers), shape.heads, shape.kv_heads, shape.size),
            *(shape.eps, shape.rope_scale),
        )

    def run(
        self,
        x: Floats,
        places: Sequence[Placement],
        wanted: Collection[int],
        beside: Floats | None = None,
    ) -> dict[int, Floats]:
        """Fill the caches, and return the `wanted` among transformers' `hidden_states`.

        If the last of them is wanted, `x` becomes the last layer's output before its norm.
        """
        paths = [place.paths() for place in places]
        nodes = np.concatenate([_nodes(*pair) for pair in zip(places, paths, strict=True)])
        depth = len(self.layers)
        states = {index: np.empty_like(x) for index in wanted}
        targets = (ctypes.c_void_p * (depth + 1))()
        for index, state in states.items():
            targets[index] = state.ctypes.data
        if not self._kernel.forward(
            *(ctypes.addressof(self._stack), nodes.ctypes.data, len(x), x.ctypes.data),
            *(None if beside is None else beside.ctypes.data, targets, targets[depth]),
            kernel.threads(),
        ):
            raise MemoryError
        return states


class NativeCache(SlotCache):
    """A `SlotCache` that numpy grows and copies."""

    def _extended(self, extra: int) -> Tensor:
        layers, heads, held, size = self.buffer.shape
        larger = kernel.aligned((layers, heads, held + extra, size))
        larger[:, :, :held] = self.buffer.numpy()
        return torch.from_numpy(larger)

    def gather(self, slots: Sequence[int]) -> SlotCache:
        buffer = torch.from_numpy(self.buffer.numpy().take(slots, axis=2))
        return NativeCache(buffer, self.depths[list(slots)])


class NativeModel(FastModel):
    def __init__(
        self, spec: ModelSpec, info: ModelInfo, source: Any, progress: Progress = silent
    ) -> None:
        super().__init__(spec, info, source, Packed, progress)
        self.embedding = self.embedding.bfloat16()
        self._embedding_bits = self.embedding.view(torch.uint16).numpy()
        sizes = (self.heads, self.kv_heads, self.size)
        shape = StackShape(*sizes, self.eps, self.frequencies, self.rope_scale)
        self._stack = Stack(self.layers, shape, self.norm)

    def _join_gate_up(self, tensors: list[Tensor]) -> Tensor:
        return kernel.gated(torch.cat(tensors))

    def new_cache(self) -> SlotCache:
        return NativeCache.empty(self.spec.config, self.dtype, self.device)

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        return Packed(weight, bias)  # a drafter's weights may be rounded: it only guesses

    def likeliest(self, logits: Tensor, count: int) -> tuple[NDArray[np.int64], list[list[float]]]:
        rows = np.ascontiguousarray(logits.numpy(), np.float32)
        if not 0 < count <= rows.shape[1]:
            raise ValueError(f"Expected from 1 to {rows.shape[1]} tokens; got {count}.")
        places, probs = (np.empty((len(rows), count), kind) for kind in (np.int64, np.float32))
        cast(Packed, self.head).kernel.likeliest(
            rows.ctypes.data, *rows.shape, count, places.ctypes.data, probs.ctypes.data
        )
        return places, probs.tolist()

    def embed(self, tokens: Tensor) -> Tensor:
        return torch.from_numpy(self._embedded(tokens.numpy()))

    def _embedded(self, tokens: ArrayLike) -> Floats:
        """A bfloat16 is the upper half of a float32."""
        bits = self._embedding_bits[np.asarray(tokens, np.intp)]
        return cast(Floats, np.left_shift(bits, 16, dtype=np.uint32).view(np.float32))

    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        x = self._embedded([node.token for request in requests for node in request.nodes])
        depths = range(len(self.layers) + 1)
        wanted = {depths[layer] for request in requests for layer in request.layers}
        spans, rows, end = [], list[int](), 0
        for request in requests:
            start, end = end, end + len(request.nodes)
            spans.append((slice(start, end), slice(len(rows), len(rows) + request.wanted)))
            rows += range(end - request.wanted, end)
        if rows:
            wanted.add(depths[-1])
        states = self._stack.run(x, [Placement.of(request) for request in requests], wanted)
        logits = cast(Packed, self.head).times(states[depths[-1]][rows] if rows else x[:0])
        return [
            Scores(
                logits[its_rows],
                tuple(torch.from_numpy(states[depths[i]][its_nodes]) for i in request.layers),
            )
            for request, (its_nodes, its_rows) in zip(requests, spans, strict=True)
        ]


def _nodes(place: Placement, paths: NDArray[np.int32]) -> NDArray[np.int64]:
    """The kernel's `Node` for each node of one request."""
    cache, capacity = place.cache.buffer.data_ptr(), len(place.cache.depths)
    first, stride = paths.ctypes.data, paths.strides[0]
    depths = enumerate(place.depths.tolist())
    return np.array([(cache, first + n * stride, capacity, depth) for n, depth in depths], np.int64)

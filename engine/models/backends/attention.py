"""A tree's keys and values, and the masks that let each node see its own path."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from engine.models.tree import Node, Request, visibility

_BLOCK = 128  # slots; the cache grows by at least this


class SlotCache:
    """One preallocated buffer, [layers, key heads then value heads, slots, head size]."""

    def __init__(self, buffer: Tensor, depths: NDArray[np.int64]) -> None:
        self._hold(buffer, depths)

    def _hold(self, buffer: Tensor, depths: NDArray[np.int64]) -> None:
        self.buffer = buffer
        self.layers = buffer.unbind()
        self.depths = depths  # of the node in each slot, for sliding windows

    @classmethod
    def empty(cls, config: Any, dtype: torch.dtype, device: torch.device) -> "SlotCache":
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        shape = (config.num_hidden_layers, 2 * heads, 0, head_size(config))
        return cls(torch.zeros(shape, dtype=dtype, device=device), np.zeros(0, np.int64))

    @classmethod
    def like(cls, tensor: Tensor, layers: int, heads: int, size: int) -> "SlotCache":
        """An empty one, in the dtype of `tensor` and on its device."""
        return cls(tensor.new_zeros(layers, 2 * heads, 0, size), np.zeros(0, np.int64))

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes

    def bytes_for(self, slots: int) -> int:
        layers, heads, _, size = self.buffer.shape
        return layers * heads * slots * size * self.buffer.element_size()

    def reserve(self, slots: int) -> None:
        held = len(self.depths)
        if slots > held:
            extra = max(slots + _BLOCK, held * 3 // 2) - held
            self._hold(self._extended(extra), np.pad(self.depths, (0, extra)))

    def _extended(self, extra: int) -> Tensor:
        """With zeros: a masked slot still takes part in the products, so it must hold no NaN."""
        return torch.nn.functional.pad(self.buffer, (0, 0, 0, extra))

    def gather(self, slots: Sequence[int]) -> "SlotCache":
        index = torch.tensor(slots, dtype=torch.int64, device=self.buffer.device)
        return SlotCache(self.buffer.index_select(2, index), self.depths[list(slots)])


class Placement:
    """Where one request's nodes go in their tree's cache, and what each may attend to."""

    def __init__(self, cache: SlotCache, nodes: Sequence[Node]) -> None:
        self.cache = cache
        self.visible = visibility(nodes)
        self.width: int = self.visible.shape[1]
        self.depths = np.array([node.depth for node in nodes])
        self._slots = [node.slot for node in nodes]
        cache.reserve(self.width)
        cache.depths[self._slots] = self.depths

    @cached_property
    def slots(self) -> Tensor:
        return torch.tensor(self._slots, device=self.cache.buffer.device)

    @classmethod
    def of(cls, request: Request) -> "Placement":
        return cls(cast(SlotCache, request.tree.cache), request.nodes)

    def __len__(self) -> int:
        return len(self.depths)

    def seen(self, window: int | None = None) -> NDArray[np.bool_]:
        """[nodes, slots]. A window is measured along the path, not in slots."""
        if window is None:
            return self.visible
        near = self.depths[:, None] - self.cache.depths[: self.width] < window
        return cast(NDArray[np.bool_], self.visible & near)

    def mask(self, window: int | None = None) -> Tensor:
        """`seen`, to be added to the scores."""
        additive = np.where(self.seen(window), np.float32(0), np.float32(-np.inf))
        return torch.from_numpy(additive).to(self.cache.buffer)

    def paths(self) -> NDArray[np.int32]:
        """[nodes, depth]: the slot of each node's ancestor at each depth, then its own."""
        nodes, slots = np.nonzero(self.visible)
        paths = np.zeros((len(self.depths), self.depths.max() + 1), np.int32)
        paths[nodes, self.cache.depths[slots]] = slots
        return paths

    def write(self, layer: int, keys_values: Tensor) -> tuple[Tensor, Tensor]:
        """Store [2 × heads, nodes, size]; return keys and values, each [1, heads, slots, size]."""
        stored = self.cache.layers[layer].index_copy_(1, self.slots, keys_values)
        keys, values = stored[None, :, : self.width].chunk(2, dim=1)
        return keys, values


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """[nodes, heads × size], from [heads, nodes, size] and [1, key heads, slots, size].

    The query heads that share a key head become its rows, so no key is copied. `mask` is repeated
    for each of them.
    """
    heads, _, size = queries.shape
    grouped = queries.reshape(1, keys.shape[1], -1, size)
    mixed = scaled_dot_product_attention(grouped, keys, values, mask)
    return mixed.reshape(heads, -1, size).transpose(0, 1).flatten(1)


def head_size(config: Any) -> int:
    return int(
        getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    )


def windows(config: Any) -> list[int | None]:
    """Each layer's sliding window, or None where it sees the whole path."""
    # An architecture ignores a setting that it does not declare, though a config may carry it.
    window, kinds = (
        getattr(config, name) if hasattr(type(config), name) else None
        for name in ("sliding_window", "layer_types")
    )
    kinds = kinds or ["sliding_attention"] * config.num_hidden_layers
    return [window if kind == "sliding_attention" else None for kind in kinds]


def rope_switch(config: Any) -> int | None:
    """The length past which rotary frequencies change, so that earlier keys no longer hold."""
    parameters = getattr(config, "rope_parameters", None) or {}
    nested = [value for value in parameters.values() if isinstance(value, dict)]
    for rope in nested or [parameters]:
        # Dynamic scaling switches too, but only past the context limit.
        if rope.get("rope_type") == "longrope":
            return int(rope["original_max_position_embeddings"])
    return None

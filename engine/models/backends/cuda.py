"""The fast path on CUDA: a small pass is replayed as one graph, so no kernel waits for Python.

A graph needs fixed shapes and addresses. So a pass is padded to one of a few sizes, and attends
within a static cache that mirrors the tree's own. Whatever does not fit runs eagerly.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from engine.models.backends.attention import Placement, SlotCache
from engine.models.backends.fast import FastModel
from engine.models.devices import CAPTURING
from engine.models.hub import out_of_memory
from engine.models.tree import Request, Scores

SIZES = (1, 4, 8, 16, 32, 65)  # nodes
WIDTHS = (256, 512, 1024, 2816)  # slots; the last holds the longest run of a public host

Body = Callable[[], list[Tensor]]


@dataclass
class _Static:
    """A graph's inputs, in the role of a `Placement`."""

    cache: Tensor  # [layers, key heads then value heads, slots and a spare one, size]
    width: int
    numbers: Tensor  # [3, nodes]: tokens, depths, slots
    masks: dict[int | None, Tensor]  # by window

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def mask(self, window: int | None = None) -> Tensor:
        return self.masks[window]

    def write(self, layer: int, keys_values: Tensor) -> tuple[Tensor, Tensor]:
        stored = self.cache[layer].index_copy_(1, self.numbers[2], keys_values)
        keys, values = stored[None, :, : self.width].chunk(2, dim=1)
        return keys, values

    def fill(self, request: Request, place: Placement) -> None:
        """A padding row writes to the spare slot, and sees the first one."""
        count, numbers = len(request.nodes), np.zeros(self.numbers.shape, np.int64)
        numbers[2] = self.cache.shape[2] - 1
        numbers[:, :count] = np.array([(n.token, n.depth, n.slot) for n in request.nodes]).T
        self.numbers.copy_(torch.from_numpy(numbers))
        for window, mask in self.masks.items():
            additive = np.full(mask.shape, -np.inf, np.float32)
            additive[count:, 0] = additive[:count, : place.width][place.seen(window)] = 0
            mask.copy_(torch.from_numpy(additive))


class GraphedModel(FastModel):
    """Nothing is allocated or captured before the first pass: ZeroGPU has no device until then."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.failure: str | None = None  # why every pass runs eagerly
        self._graphs: dict[tuple[int, int, tuple[int, ...]], tuple[_Static, Body]] = {}
        self._mirrored: weakref.ref[SlotCache] | None = None
        self._lock = threading.Lock()

    @cached_property
    def _cache(self) -> Tensor:
        return self.norm.new_zeros(len(self.layers), 2 * self.kv_heads, WIDTHS[-1] + 1, self.size)

    @cached_property
    def _shared(self) -> tuple[Any, Any]:
        """One pool of memory and one stream: each graph's results are read before the next runs."""
        return torch.cuda.graph_pool_handle(), torch.cuda.Stream(self.device)

    def capture(self, body: Body) -> Body:
        """A function that repeats `body`'s work on the same tensors."""
        graph, (pool, stream) = torch.cuda.CUDAGraph(), self._shared
        stream.wait_stream(torch.cuda.current_stream(self.device))
        # Our own stream context too, since torch's is not left if the capture fails.
        with CAPTURING, torch.cuda.stream(stream):
            body()  # libraries set themselves up on their first call, which a graph cannot hold
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                results = body()
        torch.cuda.current_stream(self.device).wait_stream(stream)

        def replay() -> list[Tensor]:
            graph.replay()
            return results

        return replay

    @torch.inference_mode()
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        first = requests[0]
        size = next((size for size in SIZES if size >= len(first.nodes)), None)
        slots = max(node.visible_slots.bit_length() for node in first.nodes)
        width = next((width for width in WIDTHS if width >= slots), None)
        with self._lock:
            if len(requests) == 1 and size and width and not self.failure:
                try:
                    return [self._replayed(first, size, width)]
                except RuntimeError as error:
                    self._graphs.clear()
                    for held in ("_cache", "_shared"):
                        vars(self).pop(held, None)
                    if not out_of_memory(error):  # that may pass
                        self.failure = str(error)
                        notes = (*self.info.notes, f"CUDA graphs are off: {self.failure[:200]}")
                        self.info = self.info.model_copy(update={"notes": notes})
            self._mirrored = None
            return super().forward(requests)

    def _replayed(self, request: Request, size: int, width: int) -> Scores:
        place, count = Placement.of(request), len(request.nodes)
        buffer = place.cache.buffer
        if self._mirrored is None or self._mirrored() is not place.cache:
            held = min(buffer.shape[2], WIDTHS[-1])
            self._cache[:, :, :held] = buffer[:, :, :held]
            self._mirrored = weakref.ref(place.cache)
        if (key := (size, width, request.layers)) not in self._graphs:
            self._graphs[key] = self._graph(request, place, size, width)
        static, replay = self._graphs[key]
        static.fill(request, place)
        logits, *hidden = replay()
        buffer.index_copy_(2, place.slots, self._cache.index_select(2, place.slots))
        kept = tuple(states[:count].clone() for states in hidden)
        return Scores(self._on_host(logits[count - request.wanted : count]), kept)

    def _graph(
        self, request: Request, place: Placement, size: int, width: int
    ) -> tuple[_Static, Body]:
        windows, layers = {layer.window for layer in self.layers}, request.layers
        numbers = torch.zeros(3, size, dtype=torch.long, device=self.device)
        masks = {window: self.norm.new_zeros(size, width) for window in windows}
        static = _Static(self._cache, width, numbers, masks)
        static.fill(request, place)

        def body() -> list[Tensor]:
            states = self._states(numbers[0], numbers[1], [cast(Placement, static)], set(layers))
            return [self.head(states[-1]).float(), *(states[layer] for layer in layers)]

        return static, self.capture(body)

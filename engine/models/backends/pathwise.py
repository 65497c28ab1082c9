"""Any other model, scored one path at a time: slower on a tree, and never wrong."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from engine.errors import DecodingError
from engine.models.backends.attention import rope_switch
from engine.models.backends.reference import WrappedModel
from engine.models.hub import explaining
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Node, Request, Scores, Tree


@dataclass
class LastPath:
    """The model's own cache for the path that it read last."""

    node: Node | None = None
    cache: Any = None
    encoded: Any = None  # what an encoder made of the source

    @property
    def nbytes(self) -> int:
        halves = ("self_attention_cache", "cross_attention_cache")  # of an encoder-decoder model
        caches = (self.cache, *(getattr(self.cache, name, None) for name in halves))
        layers = [layer for cache in caches for layer in getattr(cache, "layers", [])]
        held = [value for layer in layers for value in vars(layer).values()]
        flat = [item for v in held for item in (v.values() if isinstance(v, dict) else [v])]
        return sum(item.nbytes for item in flat if isinstance(item, Tensor))

    def bytes_for(self, slots: int) -> int:
        return self.nbytes

    def gather(self, slots: Sequence[int]) -> None:
        return None


class PathwiseModel(WrappedModel):
    def __init__(self, spec: ModelSpec, info: ModelInfo, source: Any) -> None:
        super().__init__(spec, info, source)
        self.switch = rope_switch(source.config.get_text_config(decoder=True))
        with explaining(spec.name):  # a model that reads images may refuse a text alone
            looks_ahead = self._looks_ahead()
        if looks_ahead:
            message = f"{spec.name} attends to later tokens too, so it is no causal language model."
            raise DecodingError(message, "model")
        self.caches = self._cache_is_sound(1)
        self.caches_chunks = self.caches and self._cache_is_sound(3)
        self._trims_logits = "logits_to_keep" in inspect.signature(source.forward).parameters

    def _same(self, logits: Tensor, expected: Tensor) -> bool:
        tolerance = 1e-4 if self.source.dtype == torch.float32 else 5e-2
        return bool((logits - expected).abs().max() <= tolerance * expected.abs().max())

    @torch.inference_mode()
    def _looks_ahead(self) -> bool:
        ids = torch.tensor([[3, 4, 5, 6], [3, 4, 7, 8]], device=self.source.device)
        first, second = (self._pass(row[None], use_cache=False).logits for row in ids)
        return bool(first.isfinite().all()) and not self._same(first[0, :2], second[0, :2])

    @torch.inference_mode()
    def _cache_is_sound(self, count: int) -> bool:
        """Whether `count` tokens after the model's cache score as they do in the whole path."""
        ids = torch.arange(3, 8 + count, device=self.source.device)[None]
        whole = self._pass(ids, use_cache=False).logits[0, -count:].float()
        try:
            cache = self._pass(ids[:, :-count], use_cache=True).cache
            stepped = self._pass(ids[:, -count:], cache=cache, use_cache=True).logits[0]
        except Exception:  # each architecture fails in a way of its own
            return False
        return self._same(stepped, whole)

    def new_cache(self) -> LastPath:
        return LastPath()

    @torch.inference_mode()
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        return [self._score(request) for request in requests]

    def _score(self, request: Request) -> Scores:
        if self.needs_encoding(request.tree):
            self.encode(request.tree)
        nodes, cache = request.nodes, cast(LastPath, request.tree.cache)
        with_logits = nodes[len(nodes) - request.wanted :]
        needed = set(nodes if request.layers else with_logits)
        rows: dict[Node, list[Tensor]] = {}
        for leaf in reversed(nodes):  # a deep path scores its ancestors on the way
            if leaf in needed and leaf not in rows:
                for node, row in self._read(leaf, cache, request.layers, needed).items():
                    rows.setdefault(node, row)
        logits = np.zeros((len(with_logits), self.spec.width), np.float32)
        for index, node in enumerate(with_logits):
            logits[index] = rows[node][0].float().cpu().numpy()
        layers = range(1, len(request.layers) + 1)
        return Scores(logits, tuple(torch.stack([rows[n][i] for n in nodes]) for i in layers))

    def _after_cache(self, leaf: Node, cache: LastPath) -> list[Node] | None:
        """The nodes from the cache's end to `leaf`; None if the model cannot go on from there."""
        if cache.cache is None or cache.node is None:
            return None
        if self.switch and cache.node.depth < self.switch <= leaf.depth:
            return None
        if leaf.parent is cache.node:
            return [leaf]
        path, known = leaf.path(), cache.node.depth + 1
        extends = known < len(path) and path[known - 1] is cache.node
        return path[known:] if extends and self.caches_chunks else None

    def _read(
        self, leaf: Node, cache: LastPath, layers: tuple[int, ...], needed: set[Node]
    ) -> dict[Node, list[Tensor]]:
        """Logits, then hidden states, for the `needed` nodes that one pass up to `leaf` scores."""
        unread = self._after_cache(leaf, cache)
        path = unread or leaf.path()
        # Ancestors before the rotary switch are read with the later frequencies.
        first = self.switch if self.switch and leaf.depth >= self.switch else 0
        scored = [node for node in path if node in needed and node.depth >= first]
        output = self._pass(
            torch.tensor([[node.token for node in path]], device=self.source.device),
            cache.encoded,
            use_cache=self.caches,
            output_hidden_states=bool(layers),
            **({"cache": cache.cache} if unread else {}),
            **({"logits_to_keep": leaf.depth - scored[0].depth + 1} if self._trims_logits else {}),
        )
        cache.node, cache.cache = leaf, output.cache if self.caches else None
        tensors = [output.logits[0], *(output.hidden_states[layer][0] for layer in layers)]
        return {node: [each[node.depth - leaf.depth - 1] for each in tensors] for node in scored}


class PathwiseSeq2Seq(PathwiseModel):
    """The paths are the decoder's. The encoder runs once for each tree."""

    def needs_encoding(self, tree: Tree) -> bool:
        return cast(LastPath, tree.cache).encoded is None

    def encode(self, tree: Tree) -> None:
        cast(LastPath, tree.cache).encoded = self._encoded(tree.source)

    @torch.inference_mode()
    def _encoded(self, tokens: Sequence[int]) -> tuple[Any, Tensor]:
        ids = torch.tensor([tokens], device=self.source.device)
        mask = torch.ones_like(ids)
        return self.source.get_encoder()(input_ids=ids, attention_mask=mask), mask

    def _pass(self, ids: Tensor, encoded: Any = None, **options: Any) -> Any:
        states, mask = encoded or self._encoded([3, 4])  # the checks at load have no source
        output = self.source(
            encoder_outputs=states, attention_mask=mask, decoder_input_ids=ids, **options
        )
        hidden = output.decoder_hidden_states
        return SimpleNamespace(logits=output.logits, cache=output.cache, hidden_states=hidden)

"""Encoder-decoder models on the token tree: transformers' encoder, and our own decoder pass.

transformers' decoders take a token's position from its cache slot. In a tree that is not its
depth, so a tree mask alone would give wrong logits and no error.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from engine.models.backends.attention import Placement, SlotCache
from engine.models.backends.decoders import DECODERS, Transform
from engine.models.backends.linear import MakeLinear
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Model, Request, Scores, Tree


class Seq2SeqCache:
    """The decoder's slots, and one copy of the source's keys and values for all its paths."""

    def __init__(self, slots: SlotCache, cross: Tensor | None = None) -> None:
        self.slots = slots
        self.cross = cross  # [layers, key heads then value heads, source tokens, head size]

    @property
    def _cross_bytes(self) -> int:
        return 0 if self.cross is None else self.cross.nbytes

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + self._cross_bytes

    def bytes_for(self, slots: int) -> int:
        return self.slots.bytes_for(slots) + self._cross_bytes

    def gather(self, slots: Sequence[int]) -> "Seq2SeqCache":
        return Seq2SeqCache(self.slots.gather(slots), self.cross)


def _cache(tree: Tree) -> Seq2SeqCache:
    return cast(Seq2SeqCache, tree.cache)


class Seq2SeqModel(Model):
    """All requests share the matrix products; each tree attends to its own paths and source."""

    def __init__(self, spec: ModelSpec, info: ModelInfo, source: Any, linear: MakeLinear) -> None:
        super().__init__(spec, info)
        self.device, self.dtype = source.device, getattr(torch, info.dtype)
        self.encoder = source.get_encoder()
        self.decoder = DECODERS[spec.config.model_type](source, linear)
        self._embedding = source.get_decoder().embed_tokens.weight
        self._output = source.lm_head.weight

    def new_cache(self) -> Seq2SeqCache:
        decoder = self.decoder
        sizes = (len(decoder.layers), decoder.heads, decoder.size)
        return Seq2SeqCache(SlotCache.like(self._embedding, *sizes))

    def embed(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self._embedding[tokens.to(self.device)])

    def output_rows(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self._output[tokens.to(self.device)])

    @torch.inference_mode()
    def unembed(self, hidden: Tensor, normalise: bool) -> NDArray[np.float32]:
        hidden = hidden.to(self.device, self.dtype)
        normed = self.decoder.final_norm(hidden) if normalise else hidden
        return self.decoder.head(normed).float().cpu().numpy()

    def needs_encoding(self, tree: Tree) -> bool:
        return _cache(tree).cross is None

    @torch.inference_mode()
    def encode(self, tree: Tree) -> None:
        ids = torch.tensor([tree.source], device=self.device)
        encoded = self.encoder(input_ids=ids).last_hidden_state[0]
        by_layer = [self._by_head(layer.cross_kv(encoded)) for layer in self.decoder.layers]
        _cache(tree).cross = torch.stack(by_layer)

    @torch.inference_mode()
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        for request in requests:
            if self.needs_encoding(request.tree):
                self.encode(request.tree)
        counts = [len(request.nodes) for request in requests]
        states = [state.split(counts) for state in self._hidden_states(requests)]
        wanted = [x[len(x) - r.wanted :] for r, x in zip(requests, states[-1], strict=True)]
        logits = self.decoder.head(torch.cat(wanted)).float().cpu().split(list(map(len, wanted)))
        return [
            Scores(logits[n].numpy(), tuple(states[layer][n] for layer in request.layers))
            for n, request in enumerate(requests)
        ]

    def _hidden_states(self, requests: Sequence[Request]) -> list[Tensor]:
        """transformers' `decoder_hidden_states`, each [nodes, hidden]."""
        decoder, caches = self.decoder, [_cache(request.tree) for request in requests]
        places = [Placement(c.slots, r.nodes) for c, r in zip(caches, requests, strict=True)]
        masks, counts = list(map(self._mask, places)), list(map(len, places))

        def attend_to_path(index: int, x: Tensor) -> Tensor:
            layer, mixed = decoder.layers[index], []
            parts = self._by_head(layer.qkv(x)).split(counts, 1)
            for qkv, place, mask in zip(parts, places, masks, strict=True):
                keys, values = place.write(index, qkv[decoder.heads :])
                mixed.append(self._attend(qkv[: decoder.heads], keys, values, mask))
            return layer.self_out(torch.cat(mixed))

        def attend_to_source(index: int, x: Tensor) -> Tensor:
            layer, mixed = decoder.layers[index], []
            parts = self._by_head(layer.cross_q(x)).split(counts, 1)
            for queries, cache in zip(parts, caches, strict=True):
                keys, values = cast(Tensor, cache.cross)[index, None].chunk(2, dim=1)
                mixed.append(self._attend(queries, keys, values, None))
            return layer.cross_out(torch.cat(mixed))

        def residual(x: Tensor, norm: Transform, sublayer: Transform) -> Tensor:
            return x + sublayer(norm(x)) if decoder.norm_first else norm(x + sublayer(x))

        nodes = [(node.token, node.depth) for request in requests for node in request.nodes]
        states = [decoder.embed(*torch.tensor(nodes, device=self.device).T)]
        for index, layer in enumerate(decoder.layers):
            x = residual(states[-1], layer.self_norm, partial(attend_to_path, index))
            x = residual(x, layer.cross_norm, partial(attend_to_source, index))
            states.append(residual(x, layer.mlp_norm, layer.mlp))
        return [*states[:-1], decoder.final_norm(states[-1])]

    def _mask(self, place: Placement) -> Tensor:
        """What is added to the attention scores. A distance is measured in depths, not in slots."""
        mask, bias = place.mask()[None, None], self.decoder.distance_bias
        if bias is None:
            return mask
        distances = place.depths[:, None] - place.cache.depths[: place.width]
        return mask + bias[:, torch.from_numpy(distances.clip(0, bias.shape[1] - 1))]

    def _by_head(self, rows: Tensor) -> Tensor:
        """[heads, rows, size], from [rows, heads × size]."""
        return rows.view(len(rows), -1, self.decoder.size).transpose(0, 1)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        scale = self.decoder.scale
        mixed = scaled_dot_product_attention(queries[None], keys, values, mask, scale=scale)
        return mixed[0].transpose(0, 1).flatten(1)

"""The reference path: transformers' own forward pass, given a tree mask and our cache."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from transformers import Cache

from engine.models.attention import KeyValues, Placement, rope_switch, windows
from engine.models.card import Card, ModelInfo
from engine.models.tree import Model, Request, Scores

# Architectures that place tokens by position id and attend by the mask alone. A recurrent layer
# or ALiBi ignores both without an error, so each entry is tested and nothing else is assumed.
TREE_TYPES = (
    *("gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral"),
    *("mixtral", "olmo2", "phi", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)


def attends_over_trees(config: Any) -> bool:
    causal = not getattr(config, "use_bidirectional_attention", False)
    return config.model_type in TREE_TYPES and causal and not rope_switch(config)


class _Slots(Cache):
    """Shows a tree's cache to transformers for one pass."""

    def __init__(self, place: Placement) -> None:
        super().__init__(layers=[])
        self.place = place

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self.place.write(layer_idx, torch.cat([key_states[0], value_states[0]]))


class WrappedModel(Model):
    """A model that transformers runs."""

    def __init__(self, card: Card, info: ModelInfo, source: Any) -> None:
        super().__init__(card, info)
        self.source = source

    def embed(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self.source.get_input_embeddings().weight)[tokens.to(self.info.device)]

    def output_rows(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self.source.get_output_embeddings().weight)[tokens.to(self.info.device)]


class ReferenceModel(WrappedModel):
    def __init__(self, card: Card, info: ModelInfo, source: Any) -> None:
        super().__init__(card, info, source)
        self.windows = set(windows(source.config))

    def new_memory(self) -> KeyValues:
        return KeyValues.empty(self.source.config, self.source.dtype, self.source.device)

    @torch.inference_mode()
    def grow(self, requests: Sequence[Request]) -> list[Scores]:
        return [self._score(request) for request in requests]

    def _score(self, request: Request) -> Scores:
        place, device = Placement.of(request), self.source.device
        masks = {
            "sliding_attention" if window else "full_attention": place.mask(window)[None, None]
            for window in self.windows
        }
        output = self.source(
            input_ids=torch.tensor([[node.token for node in request.nodes]], device=device),
            position_ids=torch.tensor(place.depths[None], device=device),
            attention_mask=masks if len(masks) > 1 else masks.popitem()[1],
            cache=_Slots(place),
            use_cache=True,
            logits_to_keep=max(1, request.wanted),  # 0 would mean all
            output_hidden_states=bool(request.layers),
        )
        logits = output.logits[0, : request.wanted].float().cpu().numpy()
        return Scores(logits, tuple(output.hidden_states[layer][0] for layer in request.layers))

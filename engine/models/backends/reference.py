"""The reference path: transformers' own forward pass, given a tree mask and our cache."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import Cache

from engine.errors import DecodingError
from engine.models.backends.attention import Placement, SlotCache, rope_switch, windows
from engine.models.spec import ModelInfo, ModelSpec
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

    def __init__(self, spec: ModelSpec, info: ModelInfo, source: Any) -> None:
        super().__init__(spec, info)
        self.source = source

    def embed(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self.source.get_input_embeddings().weight)[tokens.to(self.info.device)]

    def output_rows(self, tokens: Tensor) -> Tensor:
        return cast(Tensor, self.source.get_output_embeddings().weight)[tokens.to(self.info.device)]

    @torch.inference_mode()
    def unembed(self, hidden: Tensor, normalise: bool) -> NDArray[np.float32]:
        norm, hidden = self._final_norm, hidden.to(self.source.device, self.source.dtype)
        return self._head(norm(hidden) if normalise else hidden).float().cpu().numpy()

    def _pass(self, ids: Tensor, encoded: Any = None, **options: Any) -> Any:
        """The model's own forward pass. Its result has `logits`, `cache` and `hidden_states`."""
        return self.source(input_ids=ids, **options)

    def _head(self, hidden: Tensor) -> Tensor:
        """With the scaling that Granite and Cohere add, and the cap that Gemma does."""
        config = self.source.config.get_text_config(decoder=True)
        logits: Tensor = self.source.get_output_embeddings()(hidden)
        logits = logits * (getattr(config, "logit_scale", None) or 1)
        logits = logits / (getattr(config, "logits_scaling", None) or 1)
        cap = getattr(config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits

    @cached_property
    def _final_norm(self) -> Callable[[Tensor], Tensor]:
        """Its name differs among architectures, so one pass shows which module it is."""
        ran: list[tuple[Any, Tensor]] = []
        with ExitStack() as hooks:
            for module in self.source.modules():
                if "norm" in type(module).__name__.lower():
                    hooks.enter_context(
                        module.register_forward_hook(lambda m, _, out: ran.append((m, out)))
                    )
            ids = torch.tensor([[3, 4]], device=self.source.device)
            logits = self._pass(ids, use_cache=False).logits
        with suppress(
            RuntimeError, IndexError
        ):  # the head takes another width, or there is no norm
            norm, output = ran[-1]
            if torch.allclose(self._head(output).float(), logits.float(), rtol=2e-2, atol=2e-2):
                return cast(Callable[[Tensor], Tensor], norm)
        raise DecodingError(
            f"{self.spec.name} does not end in a norm and an output head, so its layers have no "
            "logits."
        )


class ReferenceModel(WrappedModel):
    def __init__(self, spec: ModelSpec, info: ModelInfo, source: Any) -> None:
        super().__init__(spec, info, source)
        self.windows = set(windows(source.config))

    def new_cache(self) -> SlotCache:
        return SlotCache.empty(self.source.config, self.source.dtype, self.source.device)

    @torch.inference_mode()
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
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

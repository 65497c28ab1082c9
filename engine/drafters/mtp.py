"""Drafting with a model's own multi-token prediction layers (DeepSeek-AI, 2024).

At each position, layer k joins the state of the layer before it with the embedding of the token
k + 1 places on, and predicts the token after that. The first layer reads the model's last state.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from engine.drafters.base import Draft, Drafter, Drafting, DraftRequest, Resources
from engine.drafters.links import Link, next_link
from engine.errors import DecodingError
from engine.models import device_lock
from engine.models.spec import ModelSpec
from engine.models.tree import Model

if TYPE_CHECKING:
    from torch import Tensor

_LOADED: WeakKeyDictionary[Model, Any] = WeakKeyDictionary()
_LOCK = threading.Lock()


class MTP(Drafter):
    """The layers that were trained with the model guess one token each."""

    title = "The model's own MTP layers"
    type: str = "mtp"

    def check(self, target: ModelSpec, resources: Resources) -> None:
        if not getattr(target.config.get_text_config(), "num_mtp_layers", None):
            raise DecodingError(
                f"{target.name} has no multi-token prediction layers, as DeepSeek-V3 has. Use "
                "another drafter, such as lookup."
            )

    def start(self, target: Model, resources: Resources) -> Drafting:
        with _LOCK, device_lock.using(target.info.device):
            if target not in _LOADED:
                from engine.models.loading import mtp_layers

                _LOADED[target] = mtp_layers(target)
        return MTPProposer(_LOADED[target])


class MTPProposer(Drafting):
    layers = (-1,)
    reads_prompt = True

    def __init__(self, modules: Any) -> None:
        from transformers.cache_utils import MtpCache

        self.modules, self.depth = modules, len(modules.layers)
        self.about = f"The model's own MTP layers guess one token each, and it has {self.depth}."
        self.cache = MtpCache(config=copy.deepcopy(modules.config))
        self.cached = 0  # positions, in every layer
        self.states: list[Tensor] = []  # the model's, for the positions after those

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.states.append(hidden[0])

    def propose(self, request: DraftRequest) -> Draft:
        import torch

        chain, links = request.chain, list[Link]()
        tokens, most = (
            [*chain.context.prompt, *chain.context.output],
            min(request.nodes, request.depth),
        )
        with torch.inference_mode():
            hidden = states = torch.cat(self.states)
            for layer in range(self.depth):  # all of them run, so that their caches stay in step
                hidden, logits = self._run(layer, hidden, tokens)
                outcome = chain.apply(logits.float().cpu().numpy())
                link = next_link(outcome, layer, f"layer {layer + 1}", request.stream)
                if link and len(links) == layer < most:
                    links.append(link)
                    chain = outcome.after(link.guess.token)
                tokens.append(link.guess.token if link else 0)
            # In the deeper layers the last positions have read guesses, so they are read again.
            if guessed := min(self.depth - 1, len(states)):
                self.cache.crop(-guessed)
        self.cached += len(states) - guessed
        self.states = [states[len(states) - guessed :]]
        return Draft([link.guess for link in links], [link.shortlist for link in links])

    def _run(self, layer: int, hidden: Tensor, tokens: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The layer's states for the positions that are not cached, and the logits of the last."""
        import torch

        first, device = self.cached + layer + 1, hidden.device
        ids = torch.tensor([tokens[first:]], device=device)
        positions = torch.arange(first, len(tokens), device=device)[None]
        states = self.modules.forward_layer(
            layer, hidden[None], positions, self.cache, input_ids=ids
        )
        return states[0], self.modules._project_to_logits(states[0, -1])

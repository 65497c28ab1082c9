"""DoLa: decoding by contrasting layers (Chuang et al., 2023), as transformers 4.55 ran it."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeInt

from engine.extend import (
    Array,
    Branch,
    Choice,
    DecodingError,
    Detail,
    ModelSpec,
    Resources,
    Rounds,
    Run,
    Strategy,
    TokenLabel,
    log_softmax,
    parameter,
)
from engine.strategies.replacing import (
    append_from,
    contrast_terms,
    drawn_from_contrast,
    plausible,
)

_PLAUSIBLE = 0.1  # of the best token's probability
_WIDEST_RANGE = 20  # layers, in a deep model


class LayerChoice(Detail):
    """How far each candidate layer's distribution is from the last layer's, in nats."""

    type: str = "layer_choice"
    layers: tuple[int, ...]
    divergences: tuple[float, ...]
    chosen: int

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        if any(len(e.layers) != len(e.divergences) or e.chosen not in e.layers for e in details):
            raise DecodingError("its layers and their divergences do not match")


class DoLa(Strategy):
    """Favours the tokens that the model's later layers raise.

    At each step it takes the early layer that differs most from the last. The logits are
    ln p_final − ln p_early, for plausible tokens. The chain and the draw follow.
    """

    title, replaces_logits = "DoLa", True
    needs = "hidden states"
    step_detail = LayerChoice
    type: str = "dola"
    layers: Literal["low", "high"] | tuple[NonNegativeInt, ...] = parameter(
        "high", "The early layers to choose from: every second one in either half, or a list."
    )

    def candidates(self, spec: ModelSpec) -> list[int]:
        depth = spec.layer_count
        if not isinstance(self.layers, str):
            return list(dict.fromkeys(self.layers))
        if self.layers == "high":
            return list(range(max(depth // 2, depth - _WIDEST_RANGE), depth, 2))
        # With tied embeddings, the first layers would only give the last token back.
        first = min(2, depth - 1) if getattr(spec.config, "tie_word_embeddings", False) else 0
        return list(range(first, min(depth // 2, _WIDEST_RANGE), 2)) or [first]

    def check(self, target: ModelSpec, resources: Resources) -> None:
        layers, depth = self.candidates(target), target.layer_count
        if not layers or max(layers) >= depth:
            message = f"List layers from 0 to {depth - 1}: those before the last of {target.name}."
            raise DecodingError(message, "strategy.layers")

    def rounds(self, run: Run) -> Rounds[None]:
        layers = self.candidates(run.model.spec)
        branch = yield from run.prefill(self.pick, layers, append=lambda b: self._append(b, layers))
        while not branch.finish:
            yield run.step(branch, self._append(branch, layers))
            yield from run.forward(branch, layers=layers)

    def _append(self, branch: Branch, layers: Sequence[int]) -> LayerChoice:
        final = log_softmax(branch.logits.astype(np.float64))
        by_layer = branch.logit_lens(layers, normalise=False)  # as the authors do, with no norm
        by_layer[:, final == -np.inf] = -np.inf
        earlier = [log_softmax(row.astype(np.float64)) for row in by_layer]
        divergences = [_divergence(final, early) for early in earlier]
        chosen = int(np.argmax(divergences))
        early, kept = earlier[chosen], plausible(branch, final, _PLAUSIBLE)
        contrast = np.full(len(final), -np.inf)
        contrast[kept] = final[kept] - early[kept]

        formula = (
            f"ln final − ln early, where early is layer {layers[chosen]}, and the final "
            f"layer gives at least {_PLAUSIBLE:g} × its best"
        )
        terms = contrast_terms(formula, contrast, final=final, early=early)
        append_from(branch, contrast, "DoLa", self.pick, terms)
        return LayerChoice(layers=layers, divergences=divergences, chosen=layers[chosen])

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        early = f"at layer {detail.chosen}" if isinstance(detail, LayerChoice) else "early on"
        return drawn_from_contrast(choice, final="at the last layer", early=early)

    @property
    def label(self) -> str:
        if isinstance(self.layers, str):
            return f"DoLa, {self.layers} layers"
        return f"DoLa, layers {' '.join(map(str, self.layers))}"

    def generation_config(self) -> tuple[dict[str, Any], list[str]]:
        layers = self.layers if isinstance(self.layers, str) else list(self.layers)
        return {"dola_layers": layers}, ["DoLa needs code from the hub in transformers 5."]


def _divergence(first: Array, second: Array) -> float:
    """The mean of KL(M‖p) over the two, where M is their mean. Both are log-probabilities.

    The paper names the Jensen-Shannon divergence, whose terms are KL(p‖M). Its code has this one.
    """
    possible = first > -np.inf
    first, second = first[possible], second[possible]
    mean = (np.exp(first) + np.exp(second)) / 2
    log_mean = np.log(np.maximum(mean, np.finfo(np.float64).tiny))
    return float((mean * (log_mean - (first + second) / 2)).sum())

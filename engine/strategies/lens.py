"""The logit lens (nostalgebraist, 2020): what the model would predict at each layer."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeInt

from engine.extend import Branch, DecodingError, Detail, Frozen, Rounds, Run, Strategy, log_total
from engine.samplers import rank_of
from engine.strategies.replacing import shown_tokens

_FOLLOWED = 6  # of the model's likeliest tokens


class LayerReading(Frozen):
    """One layer's state, through the final norm and the output matrix."""

    probs: tuple[float, ...]  # of the lens's tokens
    ranks: tuple[int, ...]
    best: int
    best_prob: float


class LensReadings(Detail):
    """`layers[0]` is the embedding, and the last gives the model's own distribution."""

    type: str = "lens_readings"
    tokens: tuple[int, ...]
    layers: tuple[LayerReading, ...]

    @property
    def named_tokens(self) -> set[int]:
        return {*self.tokens, *(layer.best for layer in self.layers)}

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        for each in details:
            if any(not len(e.probs) == len(e.ranks) == len(each.tokens) for e in each.layers):
                raise DecodingError("its layers and their tokens do not match")


class Lens(Strategy):
    """Draws each token, and from the position `start` on records how the likeliest ones arose."""

    title = "The logit lens"
    needs = "hidden states"
    offered = False
    type: str = "lens"
    start: NonNegativeInt = 0

    def rounds(self, run: Run) -> Rounds[None]:
        layers = range(run.model.layer_count + 1)

        def append(branch: Branch) -> LensReadings | None:
            picked = self.pick(branch.outcome)
            written = picked if branch.forced_token is None else branch.forced_token
            readings = _read(branch, layers, written) if len(branch.tokens) >= self.start else None
            branch.append(picked)
            return readings

        branch = yield from run.prefill(self.pick, layers, append=append)
        while not branch.finish:
            yield run.step(branch, append(branch))
            yield from run.forward(branch, layers=layers)


def _read(branch: Branch, layers: Sequence[int], written: int | None) -> LensReadings:
    tokens, readings = shown_tokens(branch.logits, written, _FOLLOWED), []
    by_layer = branch.logit_lens(layers)
    by_layer[:, branch.logits == -np.inf] = -np.inf  # such as those that token healing rules out
    for logits in by_layer:
        best = int(logits.argmax())
        *probs, best_prob = np.exp(logits[[*tokens, best]] - log_total(logits)).tolist()
        ranks = [rank_of(logits, token) for token in tokens]
        readings.append(LayerReading(probs=probs, ranks=ranks, best=best, best_prob=best_prob))
    return LensReadings(tokens=tokens, layers=readings)

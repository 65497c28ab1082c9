"""Fitting Medusa heads to a frozen model's own answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from engine.drafters.medusa.heads import Heads
from engine.drafters.medusa.layouts import parse
from engine.training.fitting import CHUNK, Fitting, linear, shares

_SHARE = 0.6  # each head trains on this share of the rows of the one before, as it counts for less


@dataclass(frozen=True)
class MedusaSettings:
    heads: int = 4
    vocabulary: int = 8192
    sees_token: bool = True
    epochs: float = 2.0
    batch: int = 2048
    rate: float = 1e-3
    sharpness: float = 0.6  # the temperature of the soft targets
    seed: int = 0


class MedusaTrainer(Fitting):
    """Head i learns the model's distribution for the token i + 1 after the one just chosen."""

    settings: MedusaSettings

    def _initial(self) -> dict[str, Tensor]:
        """The heads start as the identity, and the block before them as zero."""
        size, random = self.output.shape[1], torch.Generator().manual_seed(self.settings.seed)
        weights = {}
        for head in range(self.settings.heads):
            weights[f"{head}.0.linear.weight"] = torch.zeros(size, size)
            weights[f"{head}.0.linear.bias"] = torch.zeros(size)
        if self.settings.sees_token:
            inner = size * 5 // 3
            start = torch.randn(2 * inner, 2 * size, generator=random) / (2 * size) ** 0.5
            weights["fuse.gate_up.weight"] = start
            weights["fuse.down.weight"] = torch.zeros(size, inner)
            weights["fuse.skip.weight"] = torch.zeros(size, 2 * size)
        return weights

    def tensors(self) -> dict[str, Tensor]:
        return {**self.weights, "token_map": self.token_map}

    def layout(self) -> dict[str, Any]:
        return {"medusa_num_heads": self.settings.heads, "medusa_num_layers": 1}

    def _batches(self) -> Sequence[Tensor]:
        return self._shuffled(self.rows, self.settings.batch)

    def _heads(self, rows: Tensor) -> tuple[Heads, Tensor]:
        heads = Heads(parse(self.tensors()), self.output, linear)
        inputs = (self.corpus.hidden[rows], self.model.embed(self.corpus.tokens[rows]))
        return heads, heads.state(*(x.to(self.device, torch.float32, copy=True) for x in inputs))

    def _learn(self, batch: Tensor) -> float:
        heads, state = self._heads(batch)
        features, judged = [], []
        for head in range(self.settings.heads):
            count = max(1, round(len(batch) * _SHARE**head))
            features.append(heads.features(head, state[:count]))
            judged.append(self._judge(features[-1], *self.corpus.ahead(batch[:count], head + 1)))
        torch.autograd.backward(features, [each.gradient / len(batch) for each in judged])
        return judged[0].loss

    @torch.no_grad()
    def accuracy(self) -> list[dict[str, float]]:
        hits = torch.zeros(self.settings.heads, 3)
        for rows in self.held_out.split(CHUNK):
            heads, state = self._heads(rows)
            for head in range(self.settings.heads):
                later, same = self.corpus.ahead(rows, head + 1)
                hits[head] += self._hits(heads.features(head, state)[same], later[same])
        return shares(hits)

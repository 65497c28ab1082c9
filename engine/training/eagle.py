"""Fitting an EAGLE-3 layer to a frozen model's own answers, unrolled on its own outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from engine.drafters.eagle import layout as eagle_layout
from engine.drafters.eagle.layer import EagleLayer, Geometry
from engine.models.spec import ModelSpec
from engine.training.fitting import Fitting, Judged, linear, shares

_HEAD = 64
_WORTH_A_NODE = 0.1  # a later step is trained only after guesses that a tree would hold
_DEPTHS_MEASURED = 4

# Given a step, its features and the rows that they guess, it says which of them go on.
OutputValidator = Callable[[int, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class EagleSettings:
    unroll: int = 3
    vocabulary: int = 8192
    epochs: float = 3.0
    batch: int = 3072
    rate: float = 3e-3
    sharpness: float = 0.6  # the temperature of the soft targets
    dropout: float = 0.1  # of the model's states
    seed: int = 0


def layers_of(spec: ModelSpec) -> tuple[int, ...]:
    """The paper stops three layers short. With little data, the last is easier to go on from."""
    depth = spec.config.get_text_config().num_hidden_layers
    return depth // 3, depth * 3 // 4, depth


class EagleTrainer(Fitting):
    """Step k from row r reads the token of row r + k, and learns the distribution of the next."""

    settings: EagleSettings

    def layout(self) -> dict[str, Any]:
        size = self.output.shape[1]
        head = _HEAD if size % _HEAD == 0 else size // 2
        heads = size // head
        return {
            "hidden_size": size,
            "intermediate_size": 2 * size,
            "num_attention_heads": heads,
            "num_key_value_heads": heads,
            "head_dim": head,
            "rms_norm_eps": 1e-6,
            "rope_theta": 1e6,
            "draft_vocab_size": len(self.token_map),
            "eagle_aux_hidden_state_layer_ids": list(layers_of(self.model.spec)),
        }

    @cached_property
    def shape(self) -> Geometry:
        return eagle_layout.geometry(self.layout(), layers_of(self.model.spec)[-1], self.device)

    @cached_property
    def spread(self) -> Tensor:
        """Each channel's size. Layers differ a hundredfold, so states are divided by it."""
        some = self.corpus.hidden[self.rows[:: len(self.rows) // 4096 + 1]].float()
        return some.square().mean(0).sqrt().clamp(min=1e-3).to(self.device)

    def _initial(self) -> dict[str, Tensor]:
        random, weights = torch.Generator().manual_seed(self.settings.seed), {}
        size = self.output.shape[1]
        for name, sizes in eagle_layout.shapes(self.layout(), self.shape, size).items():
            drawn = torch.randn(sizes, generator=random) / sizes[-1] ** 0.5 / 2
            weights[name] = torch.ones(sizes) if len(sizes) == 1 else drawn
        # The token just chosen gets in only through attention. With queries equal to keys, a row
        # starts out attending to itself, which would otherwise take much of the data to learn.
        query, key = (weights[f"midlayer.self_attn.{name}_proj.weight"] for name in "qk")
        key.copy_(query.mul_(3))
        weights["midlayer.self_attn.v_proj.weight"][:, :size] *= 2
        weights["midlayer.self_attn.v_proj.weight"][:, size:] = 0
        weights["midlayer.self_attn.o_proj.weight"] *= 3
        weights["midlayer.mlp.down_proj.weight"].zero_()
        weights["norm.weight"] *= float(self.spread[-size:].median()) / 2
        return weights

    def tensors(self) -> dict[str, Tensor]:
        offsets = self.token_map - torch.arange(len(self.token_map))
        return {
            **self.weights,
            "fc.weight": self.weights["fc.weight"] / self.spread,
            "d2t": offsets,
        }

    def _batches(self) -> Sequence[Tensor]:
        answers = self.corpus.number[self.rows].unique()
        size = round(self.settings.batch * len(answers) / len(self.rows))
        return self._shuffled(answers, max(1, min(size, len(answers))))

    def _unroll(self, answers: Tensor, steps: int, dropout: float, judge: OutputValidator) -> None:
        corpus, layer = self.corpus, EagleLayer(self.weights, self.shape, linear)
        rows = torch.isin(corpus.number, answers).nonzero()[:, 0]
        _, owner, lengths = corpus.number[rows].unique_consecutive(True, True)
        starts = rows[lengths.cumsum(0) - lengths]
        states = corpus.hidden[rows].to(self.device, torch.float32) / self.spread
        if dropout:
            random = torch.Generator(self.device).manual_seed(int(answers.sum()))
            states *= torch.empty_like(states).bernoulli_(1 - dropout, generator=random) / (
                1 - dropout
            )
        features, going, heads = layer.fuse(states), self.usable[rows], self.shape.heads
        seen: list[list[tuple[Tensor, Tensor]]] = [[] for _ in lengths]

        def by_answer(tensor: Tensor, dimension: int = 0) -> Sequence[Tensor]:
            return list(tensor.split(owner.bincount(minlength=len(lengths)).tolist(), dimension))

        for step in range(steps):
            embeddings = self.model.embed(corpus.tokens[rows + step]).to(features, copy=True)
            qkv = layer.project(features, embeddings, (rows - starts[owner] + step).to(self.device))
            for keys, positions, keys_values in zip(
                seen, by_answer(rows), by_answer(qkv[heads:], 1), strict=True
            ):
                keys.append((positions, keys_values))
            queries = qkv[:heads]
            if step == 0:  # the prompt's rows are only attended to
                rows, owner, features, queries = (
                    rows[going],
                    owner[going],
                    features[going],
                    queries[:, going],
                )
            parts = zip(by_answer(rows), by_answer(queries, 1), seen, strict=True)
            features = layer.finish(
                features, torch.cat([_attend(layer, *p) for p in parts if len(p[0])])
            )
            going = judge(step, layer.normed(features), rows + step + 1)
            going &= corpus.ahead(rows, step + 2)[1]
            if not going.any():
                return
            rows, owner, features = rows[going], owner[going], features[going]

    def _learn(self, batch: Tensor) -> float:
        outputs: list[Tensor] = []
        judged: list[Judged] = []

        def judge(step: int, features: Tensor, rows: Tensor) -> Tensor:
            outputs.append(features)
            judged.append(self._judge(features, rows))
            return judged[-1].written > _WORTH_A_NODE

        self._unroll(batch, self.settings.unroll, self.settings.dropout, judge)
        torch.autograd.backward(outputs, [each.gradient / len(outputs[0]) for each in judged])
        return judged[0].loss

    @torch.no_grad()
    def accuracy(self) -> list[dict[str, float]]:
        """A later step is given the real tokens before it, and its own features."""
        hits = torch.zeros(_DEPTHS_MEASURED, 3)

        def judge(step: int, features: Tensor, rows: Tensor) -> Tensor:
            hits[step] += self._hits(features, rows)
            return torch.ones_like(rows, dtype=torch.bool)

        for answers in self.corpus.number[self.held_out].unique().split(8):
            self._unroll(answers, len(hits), 0, judge)
        return shares(hits)


def _attend(
    layer: EagleLayer, rows: Tensor, queries: Tensor, seen: Sequence[tuple[Tensor, Tensor]]
) -> Tensor:
    """As in a draft, a row sees the true rows up to its root, and then its own earlier steps."""
    (true, _), *later = seen
    mask = torch.cat(
        [true <= rows[:, None], *(positions == rows[:, None] for positions, _ in later)], 1
    )
    keys, values = torch.cat([each for _, each in seen], 1)[None].chunk(2, dim=1)
    return layer.attend(queries, keys, values, mask.to(queries.device))

"""Fitting Medusa heads to a frozen model's own answers."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear

from engine.drafters.heads import Heads
from engine.drafters.layouts import parse
from engine.errors import DecodingError
from engine.models.hub import Progress
from engine.models.tree import Model
from engine.training import muon
from engine.training.corpus import Corpus, save_whole

_CHECKPOINT_SECONDS = 60
_FEWEST_STEPS = 3  # the gradient reaches the heads only once the block before them has moved
_SHARE = 0.6  # each head trains on this share of the rows of the one before, as it counts for less
_CHUNK = 256  # rows of logits at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Settings:
    heads: int = 4
    vocabulary: int = 8192
    sees_token: bool = True
    epochs: float = 2.0
    batch: int = 2048
    rate: float = 1e-3
    sharpness: float = 0.6  # the temperature of the soft targets
    seed: int = 0


class Trainer:
    """Head i learns the model's distribution for the token i + 1 after the one just chosen."""

    def __init__(self, model: Model, corpus: Corpus, settings: Settings) -> None:
        self.model, self.corpus, self.settings = model, corpus, settings
        self.device = torch.device(model.info.device)
        usable = corpus.ahead(torch.arange(len(corpus.tokens)), 1)[1]
        self.rows = (usable & ~corpus.held_out).nonzero()[:, 0]
        self.held_out = (usable & corpus.held_out).nonzero()[:, 0]
        if not len(self.rows) or not len(self.held_out):
            raise DecodingError("There is too little data to train and to test on. Raise --tokens.")

        # The draft vocabulary: the tokens on which the model put the most probability.
        mass = torch.zeros(model.card.width)
        chances = corpus.top_logits[self.rows].softmax(1)
        mass.index_add_(0, corpus.top_tokens[self.rows].flatten(), chances.flatten())
        self.token_map = mass.topk(min(settings.vocabulary, len(mass))).indices.sort().values
        self.draft_id = torch.full_like(mass, -1, dtype=torch.long)
        self.draft_id[self.token_map] = torch.arange(len(self.token_map))
        self.output = model.output_rows(self.token_map).to(self.device, torch.float32)
        self.weights = {n: w.to(self.device).requires_grad_() for n, w in self._initial().items()}
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.steps = max(_FEWEST_STEPS, round(settings.epochs * len(self.rows) / settings.batch))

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

    def _heads(self, rows: Tensor) -> tuple[Heads, Tensor]:
        heads = Heads(parse(self.tensors()), self.output, lambda w, b: lambda x: linear(x, w, b))
        inputs = (self.corpus.hidden[rows], self.model.embed(self.corpus.tokens[rows]))
        return heads, heads.state(*(x.to(self.device, torch.float32, copy=True) for x in inputs))

    def _learn(self, rows: Tensor) -> float:
        """Leave the gradient of the soft cross-entropy on the weights; return head 1's loss."""
        heads, state = self._heads(rows)
        features, gradients, losses = [], [], []
        for head in range(self.settings.heads):
            count = max(1, round(len(rows) * _SHARE**head))
            later, same = self.corpus.ahead(rows[:count], head + 1)
            ids = self.draft_id[self.corpus.top_tokens[later]]
            targets = (self.corpus.top_logits[later] / self.settings.sharpness).softmax(1)
            targets = targets * (ids >= 0) * same[:, None]
            features.append(heads.features(head, state[:count]))
            on_device = (t.to(self.device) for t in (ids.clamp(min=0), targets))
            loss, gradient = self._cross_entropy(features[-1].detach(), *on_device)
            gradients.append(gradient / len(rows))
            losses.append(loss)
        torch.autograd.backward(features, gradients)
        return losses[0]

    def _cross_entropy(
        self, features: Tensor, ids: Tensor, targets: Tensor
    ) -> tuple[float, Tensor]:
        """The loss and its gradient, q - p, by hand: autograd would keep every row of logits."""
        loss, gradients = 0.0, []
        for x, id, p in zip(*(t.split(_CHUNK) for t in (features, ids, targets)), strict=True):
            q = (x @ self.output.T).softmax(1)
            loss -= float((p * q.gather(1, id).clamp(min=1e-30).log()).sum())
            gradients.append(q.mul_(p.sum(1, keepdim=True)).scatter_add_(1, id, -p) @ self.output)
        return loss / max(float(targets.sum()), 1e-9), torch.cat(gradients)

    def fit(self, checkpoint: Path, progress: Progress) -> None:
        """Train, going on from `checkpoint` if it is of these settings and this data."""
        settings = self.settings
        identity = json.dumps({**asdict(settings), "rows": len(self.rows)})
        first, saved = self._restore(checkpoint, identity), time.monotonic()
        random = torch.Generator().manual_seed(settings.seed)
        passes = self.steps * settings.batch // len(self.rows) + 1
        order = torch.cat([torch.randperm(len(self.rows), generator=random) for _ in range(passes)])
        for step in range(first, self.steps):
            loss = self._learn(self.rows[order[step * settings.batch :][: settings.batch]])
            rate = settings.rate * min((step + 1) / 10, 1, (1 - step / self.steps) / 0.8)
            for name, weight in self.weights.items():
                muon.step(weight, self.momenta[name], rate, decay=0.5)
            if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == self.steps:
                state = {**self.weights, **{f"momentum.{n}": m for n, m in self.momenta.items()}}
                save_whole(state, checkpoint, {"identity": identity, "step": str(step + 1)})
                saved = time.monotonic()
            progress(
                f"Training: step {step + 1:,} of {self.steps:,}, loss {loss:.2f}",
                (step + 1) / self.steps,
            )

    def _restore(self, checkpoint: Path, identity: str) -> int:
        if not checkpoint.exists():
            return 0
        with safe_open(checkpoint, "pt") as file:
            metadata = file.metadata()
        if metadata["identity"] != identity:
            return 0
        state = load_file(checkpoint)
        for name, weight in self.weights.items():
            weight.data.copy_(state[name])
            self.momenta[name].copy_(state[f"momentum.{name}"])
        return int(metadata["step"])

    @torch.no_grad()
    def accuracy(self) -> list[dict[str, float]]:
        """For each head, on held-out answers: how often its best guesses hold the real token."""
        hits = torch.zeros(self.settings.heads, 3)
        for rows in self.held_out.split(_CHUNK):
            heads, state = self._heads(rows)
            for head in range(self.settings.heads):
                later, same = self.corpus.ahead(rows, head + 1)
                logits = heads.features(head, state) @ self.output.T
                guesses = self.token_map[logits.topk(min(5, len(self.token_map))).indices.cpu()]
                right = (guesses == self.corpus.tokens[later, None])[same]
                hits[head] += torch.stack([right[:, 0].sum(), right.sum(), same.sum()])
        shares = hits[:, :2] / hits[:, 2:].clamp(min=1)
        return [{"top1": round(one, 4), "top5": round(five, 4)} for one, five in shares.tolist()]

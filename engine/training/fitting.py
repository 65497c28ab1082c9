"""What the trainers share: the draft vocabulary, the loss, and a loop that can resume."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from engine.errors import DecodingError
from engine.models.backends.linear import Linear
from engine.models.hub import Progress
from engine.models.tree import Model
from engine.training import muon
from engine.training.corpus import Corpus, save_whole

_CHECKPOINT_SECONDS = 60
_FEWEST_STEPS = 3  # the gradient reaches a matrix only once the zeros after it have moved
CHUNK = 256  # rows of logits at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Judged:
    """Rows of features against the model's distributions."""

    loss: float  # the mean cross-entropy
    gradient: Tensor  # of its sum, by the features
    written: Tensor  # the probability that each row gave to the token really written


class Fitting(ABC):
    """`settings` is the dataclass of that kind of heads."""

    def __init__(self, model: Model, corpus: Corpus, settings: Any) -> None:
        self.model, self.corpus, self.settings = model, corpus, settings
        self.device = torch.device(model.info.device)
        self.usable = corpus.ahead(torch.arange(len(corpus.tokens)), 1)[1] & corpus.written
        self.rows = (self.usable & ~corpus.held_out).nonzero()[:, 0]
        self.held_out = (self.usable & corpus.held_out).nonzero()[:, 0]
        if not len(self.rows) or not len(self.held_out):
            raise DecodingError("There is too little data to train and to test on. Raise --tokens.")

        # The draft vocabulary: the tokens on which the model put the most probability.
        mass = torch.zeros(model.spec.width)
        chances = corpus.top_logits[self.rows].softmax(1)
        mass.index_add_(0, corpus.top_tokens[self.rows].flatten(), chances.flatten())
        self.token_map = mass.topk(min(settings.vocabulary, len(mass))).indices.sort().values
        self.draft_id = torch.full_like(mass, -1, dtype=torch.long)
        self.draft_id[self.token_map] = torch.arange(len(self.token_map))
        self.output = model.output_rows(self.token_map).to(self.device, torch.float32)
        self.weights = {n: w.to(self.device).requires_grad_() for n, w in self._initial().items()}
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.steps = max(_FEWEST_STEPS, round(settings.epochs * len(self.rows) / settings.batch))

    @abstractmethod
    def _initial(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def _batches(self) -> Sequence[Tensor]:
        """One for each step."""

    @abstractmethod
    def _learn(self, batch: Tensor) -> float:
        """Leave the gradient on the weights, and return the loss of the first guess."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """The weights as they are stored."""

    @abstractmethod
    def layout(self) -> dict[str, Any]:
        """What a loader must be told of them."""

    @abstractmethod
    def accuracy(self) -> list[dict[str, float]]:
        """For each depth, on held-out answers: how often the best guesses hold the real token."""

    def _shuffled(self, units: Tensor, size: int) -> Sequence[Tensor]:
        random = torch.Generator().manual_seed(self.settings.seed)
        passes = range(self.steps * size // len(units) + 1)
        order = torch.cat([torch.randperm(len(units), generator=random) for _ in passes])
        return list(units[order].split(size))

    def _judge(self, features: Tensor, rows: Tensor, counts: Tensor | bool = True) -> Judged:
        """Soft cross-entropy and its gradient, q - p, by hand: autograd would keep every logit."""
        corpus = self.corpus
        ids = self.draft_id[corpus.top_tokens[rows]]
        targets = (corpus.top_logits[rows] / self.settings.sharpness).softmax(1).nan_to_num()
        targets = targets * (ids >= 0) * torch.as_tensor(counts).reshape(-1, 1)
        real = (corpus.top_tokens[rows] == corpus.tokens[rows, None]) & (ids >= 0)
        parts = (
            t.to(self.device).split(CHUNK) for t in (features.detach(), ids.clamp(min=0), targets)
        )
        gradients, guessed = [], []
        for x, id, p in zip(*parts, strict=True):
            q = (x @ self.output.T).softmax(1)
            guessed.append(q.gather(1, id).cpu())
            error = q.mul_(p.sum(1, keepdim=True)).scatter_add_(1, id, -p)
            gradients.append(error @ self.output)
        q = torch.cat(guessed)
        loss = -float((targets * q.clamp(min=1e-30).log()).sum()) / max(float(targets.sum()), 1e-9)
        return Judged(loss, torch.cat(gradients), (q * real).sum(1))

    def _hits(self, features: Tensor, rows: Tensor) -> Tensor:
        """How many of `rows` have their token first, how many in the best five, and how many."""
        best = (features @ self.output.T).topk(min(5, len(self.token_map))).indices
        right = self.token_map[best.cpu()] == self.corpus.tokens[rows, None]
        return torch.tensor([right[:, 0].sum(), right.sum(), len(rows)])

    def fit(self, checkpoint: Path, progress: Progress) -> None:
        """Train, going on from `checkpoint` if it is of these settings and this data."""
        identity = json.dumps({**asdict(self.settings), "rows": len(self.rows)})
        first, saved = self._restore(checkpoint, identity), time.monotonic()
        batches = self._batches()
        for step in range(first, self.steps):
            loss = self._learn(batches[step])
            rate = self.settings.rate * min((step + 1) / 10, 1, (1 - step / self.steps) / 0.8)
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


def shares(hits: Tensor) -> list[dict[str, float]]:
    found = hits[:, :2] / hits[:, 2:].clamp(min=1)
    return [{"top1": round(one, 4), "top5": round(five, 4)} for one, five in found.tolist()]


def linear(weight: Tensor, bias: Tensor | None) -> Linear:
    return lambda rows: torch.nn.functional.linear(rows, weight, bias)

"""Drafting with Medusa heads on the target's last hidden state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.drafters.base import Draft, DraftRequest
from engine.drafters.store import StoredHeads
from engine.drafters.trained import Trained, TrainedProposer
from engine.drafters.tree import SHOWN, Candidate, DraftProbs, shortlist
from engine.models.tree import Model

if TYPE_CHECKING:
    from torch import Tensor

    from engine.drafters.medusa.heads import Heads


class Medusa(Trained):
    """Small heads guess several tokens ahead at once (Cai et al., 2024)."""

    title = "Medusa heads"
    kind = "medusa"
    type: str = "medusa"

    def load(self, stored: StoredHeads, target: Model) -> tuple[Heads, Tensor]:
        import torch

        from engine.drafters import checkpoints
        from engine.drafters.medusa import layouts
        from engine.drafters.medusa.heads import Heads

        width, size = target.spec.width, target.embed(torch.tensor([0])).shape[1]
        weights = layouts.fitted(layouts.parse(checkpoints.read(stored.path)), size, width)
        if stored.record:
            layouts.check_whole(weights, stored.record)
        ids = torch.arange(width) if weights.token_map is None else weights.token_map
        shared = target.output_rows(ids[:0] if weights.outputs else ids)
        return Heads(weights, shared, target.linear), ids

    def proposer(self, loaded: tuple[Heads, Tensor], target: Model) -> TrainedProposer:
        return MedusaProposer(target, *loaded, self.confidence)


class MedusaProposer(TrainedProposer):
    """Head i guesses the token at depth i, whatever the guesses before it are."""

    layers = (-1,)
    autoregressive = False

    def __init__(self, target: Model, heads: Heads, ids: Tensor, confidence: float) -> None:
        self.target, self.heads, self.ids, self.confidence = target, heads, ids.numpy(), confidence
        self.max_depth = len(heads.blocks)
        reads = "and, unlike the paper's, the token just chosen" if heads.fuse else "alone"
        self.about = (
            f"{self.max_depth} heads read the model's hidden state {reads}. "
            f"They guess among {len(ids):,} tokens."
        )

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.hidden = hidden[0][-1:]

    def source(self, depth: int) -> str:
        return f"head {depth}"

    def _run_heads(self, request: DraftRequest) -> list[DraftProbs]:
        import torch

        with torch.inference_mode():
            root = self.target.embed(torch.tensor(request.chain.context.output[-1:]))
            state = self.heads.state(self.hidden, root.to(self.hidden))
            logits = self.heads.logits(state, min(request.depth, request.nodes, self.max_depth))
            count = min(max(request.nodes, SHOWN), len(self.ids))
            places, probs = self.target.likeliest(logits, count)
        rows = zip(self.ids[places].tolist(), probs, strict=True)
        return [dict(zip(*row, strict=True)) for row in rows]

    def next_tokens(self, request: DraftRequest, nodes: Sequence[Candidate]) -> list[DraftProbs]:
        if nodes[0].parent is None:
            self.by_head = self._run_heads(request)
        return [self.by_head[n.depth] if n.depth < len(self.by_head) else {} for n in nodes]

    def propose(self, request: DraftRequest) -> Draft:
        """Every head has run, so each is shown, also where the tree does not reach its depth."""
        draft = super().propose(request)
        shown = [shortlist(self.source(n), probs) for n, probs in enumerate(self.by_head, 1)]
        return replace(draft, shortlists=shown)

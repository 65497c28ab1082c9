"""Drafting with Medusa heads on the target's last hidden state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.drafters.base import Draft, Order
from engine.drafters.growth import SHOWN, Advice, Advising, Branch, shortlist
from engine.drafters.shapes import best_first
from engine.drafters.store import StoredHeads
from engine.drafters.trained import Trained
from engine.models.tree import Model
from engine.steps import Shortlist

if TYPE_CHECKING:
    from torch import Tensor

    from engine.drafters.heads import Heads


class Medusa(Trained):
    """Small heads guess several tokens ahead at once (Cai et al., 2024)."""

    title = "Medusa heads"
    kind = "medusa"
    type: str = "medusa"

    def load(self, stored: StoredHeads, target: Model) -> tuple[Heads, Tensor]:
        import torch

        from engine.drafters import layouts
        from engine.drafters.heads import Heads

        width, size = target.card.width, target.embed(torch.tensor([0])).shape[1]
        weights = layouts.fitted(layouts.parse(layouts.read(stored.path)), size, width)
        if stored.record:
            layouts.check_whole(weights, stored.record)
        ids = torch.arange(width) if weights.token_map is None else weights.token_map
        shared = target.output_rows(ids[:0] if weights.outputs else ids)
        return Heads(weights, shared, target.linear), ids

    def at_work(self, loaded: tuple[Heads, Tensor], target: Model) -> Advising:
        return _Guessing(target, *loaded, self.confidence)


class _Guessing(Advising):
    layers = (-1,)
    steps = False

    def __init__(self, target: Model, heads: Heads, ids: Tensor, confidence: float) -> None:
        self.target, self.heads, self.ids, self.confidence = target, heads, ids, confidence
        self.deepest = len(heads.blocks)
        sees = "and, unlike the paper's, the token just chosen" if heads.fuse else "alone"
        self.about = (
            f"{self.deepest} heads read the model's hidden state {sees}. "
            f"They guess among {len(ids):,} tokens."
        )

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.hidden = hidden[0][-1:]

    def source(self, depth: int) -> str:
        return f"head {depth}"

    def _levels(self, order: Order) -> list[Advice]:
        import torch

        with torch.inference_mode():
            root = self.target.embed(torch.tensor(order.chain.context.output[-1:]))
            state = self.heads.state(self.hidden, root.to(self.hidden))
            logits = self.heads.logits(state, min(order.depth, order.nodes, self.deepest))
            count = min(max(order.nodes, SHOWN), len(self.ids))
            probs, places = logits.float().softmax(1).topk(count)
        rows = zip(self.ids[places.cpu()].tolist(), probs.tolist(), strict=True)
        return [dict(zip(*row, strict=True)) for row in rows]

    def advise(self, order: Order, branches: Sequence[Branch]) -> list[Advice]:
        if branches[0].parent is None:
            self.levels = self._levels(order)
        return [self.levels[b.depth] if b.depth < len(self.levels) else {} for b in branches]

    def propose(self, order: Order) -> Draft:
        named = {self.source(n): level for n, level in enumerate(self._levels(order), 1)}
        levels = [Shortlist(source=s, tokens=[*a], probs=[*a.values()]) for s, a in named.items()]
        shown = [shortlist(*each) for each in named.items()]
        return Draft(best_first(levels, order.nodes, self.confidence), shown)

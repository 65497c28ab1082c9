"""Drafting with EAGLE-3: a layer with a cache of its own, run once for each depth of the tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.drafters.base import Draft, Order
from engine.drafters.growth import (
    SHOWN,
    Advice,
    Advising,
    Branch,
    guesses,
    legal,
    likeliest,
    shortlist,
)
from engine.drafters.store import StoredHeads
from engine.drafters.trained import Trained
from engine.errors import DecodingError
from engine.models.tree import Model, Node, Tree

if TYPE_CHECKING:
    from torch import Tensor

    from engine.drafters.eagle_layer import EagleLayer
    from engine.drafters.heads import Linear

_WIDEST = 10  # children of one node


@dataclass(frozen=True)
class _Loaded:
    layer: EagleLayer
    output: Linear
    ids: Tensor
    embedding: Tensor | None  # None: the target's


class Eagle(Trained):
    """One small layer guesses token after token, each from the one before (Li et al., 2025)."""

    title = "EAGLE heads"
    kind = "eagle"
    type: str = "eagle"

    def load(self, stored: StoredHeads, target: Model) -> _Loaded:
        import torch

        from engine.drafters import eagle_layout, layouts
        from engine.drafters.eagle_layer import layer_for

        like, card = target.embed(torch.tensor([0])), target.card
        depth = card.config.get_text_config().num_hidden_layers
        shape = eagle_layout.geometry(stored.config, depth, like.device)
        needed = eagle_layout.shapes(stored.config, shape, like.shape[1])
        weights, ids = eagle_layout.parse(
            layouts.read(stored.path), needed, card.width, ours=stored.record is not None
        )
        embedding, output = (weights.get(f"{name}.weight") for name in ("embed_tokens", "lm_head"))
        if None in (embedding, output) and needed["norm.weight"] != like.shape[1:]:
            raise DecodingError("they borrow the model's token matrices, but have another width")
        weights |= {name: w.to(like).contiguous() for name, w in weights.items() if w.dim() == 1}
        return _Loaded(
            layer_for(target, weights, shape),
            target.linear(target.output_rows(ids) if output is None else output, None),
            ids,
            None if embedding is None else embedding.to(like).contiguous(),
        )

    def at_work(self, loaded: _Loaded, target: Model) -> Advising:
        return _Extrapolating(target, loaded, self.confidence)


class _Extrapolating(Advising):
    reads_prompt = True
    steps = True
    deepest = 8

    def __init__(self, target: Model, loaded: _Loaded, confidence: float) -> None:
        from engine.models.attention import KeyValues

        self.target, self.loaded, self.confidence = target, loaded, confidence
        shape, like = loaded.layer.shape, loaded.layer.norms["norm"]
        self.layers = shape.layers
        self.about = (
            f"One layer reads the model's states at depths {', '.join(map(str, self.layers))}, and "
            f"guesses among {len(loaded.ids):,} tokens. Each step goes on from the likeliest paths."
        )
        self.cache = KeyValues.like(like, 1, shape.kv_heads, shape.size)
        self.tree = Tree(target, self.cache)
        self.tip: Node | None = None  # the last row that was made from the model's own states
        self.unread: list[Sequence[Tensor]] = []
        self.rows: dict[Branch | None, tuple[Node, Tensor]] = {}  # with the features they gave

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.unread.append(hidden)

    def source(self, depth: int) -> str:
        return f"eagle {depth}"

    def _catch_up(self, order: Order) -> tuple[list[Node], Tensor]:
        """Drop the last draft's rows, and make those of what was written from the true states."""
        import torch

        at = order.chain.context
        self.tree.keep(*filter(None, [self.tip]))
        nodes = self.tree.extend((at.prompt + at.output)[len(self.tree) + 1 :], self.tip)
        states = torch.cat([torch.cat(list(hidden), 1) for hidden in self.unread])
        self.tip, self.unread, self.rows = nodes[-1], [], {}
        return nodes, self.loaded.layer.fuse(states)

    def advise(self, order: Order, branches: Sequence[Branch]) -> list[Advice]:
        import torch

        from engine.models.attention import Placement

        loaded, layer, last = self.loaded, self.loaded.layer, slice(-len(branches), None)
        with torch.inference_mode():
            if branches[0].parent is None:
                nodes, features = self._catch_up(order)
            else:
                nodes = [self.tree.add(b.tokens[-1], self.rows[b.parent][0]) for b in branches]
                features = torch.stack([self.rows[b.parent][1] for b in branches])
            tokens, own = torch.tensor([node.token for node in nodes]), loaded.embedding
            embeddings = self.target.embed(tokens) if own is None else own[tokens]
            features = layer.step(features, embeddings, Placement(self.cache, nodes), len(branches))
            count = min(max(min(order.nodes, _WIDEST), SHOWN), len(loaded.ids))
            probs, places = loaded.output(layer.normed(features)).float().softmax(1).topk(count)
        self.rows.update(zip(branches, zip(nodes[last], features, strict=True), strict=True))
        rows = zip(loaded.ids[places.cpu()].tolist(), probs.tolist(), strict=True)
        return [dict(zip(*row, strict=True)) for row in rows]

    def propose(self, order: Order) -> Draft:
        """Only a branch among the likeliest so far can have a child among the likeliest."""
        kept: list[Branch] = []
        growing, shown = [Branch(order.chain.context.output[-1:])], []
        for depth in range(1, min(order.depth, self.deepest) + 1):
            advised, source = self.advise(order, growing), self.source(depth)
            shown.append(shortlist(source, advised[0]))
            if depth == 1:
                advised = [legal(order, advised[0])]
            for branch, advice in zip(growing, advised, strict=True):
                kept += [branch.child(token, q, source) for token, q in advice.items()]
            kept = [b for b in likeliest(kept, order.nodes) if b.chance >= self.confidence]
            if not (growing := [b for b in kept[: order.nodes - 1] if b.depth == depth]):
                break
        return Draft(guesses(kept), shown, "" if kept else "No guess is allowed and likely enough.")

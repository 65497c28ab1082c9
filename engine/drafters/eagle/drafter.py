"""Drafting with EAGLE-3: a layer with a cache of its own, run once for each depth of the tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.drafters.base import DraftRequest
from engine.drafters.store import StoredHeads
from engine.drafters.trained import Trained, TrainedProposer
from engine.drafters.tree import SHOWN, Candidate, DraftProbs
from engine.errors import DecodingError
from engine.models.tree import Model, Node, Tree

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor

    from engine.drafters.eagle.layer import EagleLayer
    from engine.models.backends.linear import Linear

_WIDEST = 10  # children of one node


@dataclass(frozen=True)
class _Loaded:
    layer: EagleLayer
    output: Linear
    ids: NDArray[np.int64]
    embedding: Tensor | None  # None: the target's


class Eagle(Trained):
    """One small layer guesses token after token, each from the one before (Li et al., 2025)."""

    title = "EAGLE heads"
    kind = "eagle"
    type: str = "eagle"

    def load(self, stored: StoredHeads, target: Model) -> _Loaded:
        import torch

        from engine.drafters import checkpoints
        from engine.drafters.eagle import layout
        from engine.drafters.eagle.layer import layer_for

        like, spec = target.embed(torch.tensor([0])), target.spec
        depth = spec.config.get_text_config().num_hidden_layers
        shape = layout.geometry(stored.config, depth, like.device)
        needed = layout.shapes(stored.config, shape, like.shape[1])
        weights, ids = layout.parse(
            checkpoints.read(stored.path), needed, spec.width, ours=stored.record is not None
        )
        embedding, output = (weights.get(f"{name}.weight") for name in ("embed_tokens", "lm_head"))
        if None in (embedding, output) and needed["norm.weight"] != like.shape[1:]:
            raise DecodingError("they borrow the model's token matrices, but have another width")
        weights |= {name: w.to(like).contiguous() for name, w in weights.items() if w.dim() == 1}
        return _Loaded(
            layer_for(target, weights, shape),
            target.linear(target.output_rows(ids) if output is None else output, None),
            ids.numpy(),
            None if embedding is None else embedding.to(like).contiguous(),
        )

    def proposer(self, loaded: _Loaded, target: Model) -> TrainedProposer:
        return EagleProposer(target, loaded, self.confidence)


class EagleProposer(TrainedProposer):
    """The layer runs once for each depth, on the features that it gave for the parents."""

    reads_prompt = True
    autoregressive = True
    max_depth = 8

    def __init__(self, target: Model, loaded: _Loaded, confidence: float) -> None:
        self.target, self.loaded, self.confidence = target, loaded, confidence
        self.layers = loaded.layer.shape.layers
        self.about = (
            f"One layer reads the model's states at depths {', '.join(map(str, self.layers))}, and "
            f"guesses among {len(loaded.ids):,} tokens. Each step goes on from the likeliest paths."
        )
        self.cache = loaded.layer.new_cache()
        self.tree = Tree(target, self.cache)
        self.tip: Node | None = None  # the last row that was made from the model's own states
        self.unread: list[Sequence[Tensor]] = []
        self.rows: dict[Candidate | None, tuple[Node, Tensor]] = {}  # with the features they gave

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.unread.append(hidden)

    def source(self, depth: int) -> str:
        return f"eagle {depth}"

    def _catch_up(self, request: DraftRequest) -> tuple[list[Node], Tensor]:
        """Drop the last draft's rows, and make those of what was written from the true states."""
        import torch

        at = request.chain.context
        self.tree.keep(*filter(None, [self.tip]))
        nodes = self.tree.extend((at.prompt + at.output)[len(self.tree) + 1 :], self.tip)
        states = torch.cat([torch.cat(list(hidden), 1) for hidden in self.unread])
        self.tip, self.unread, self.rows = nodes[-1], [], {}
        return nodes, self.loaded.layer.fuse(states)

    def next_tokens(self, request: DraftRequest, nodes: Sequence[Candidate]) -> list[DraftProbs]:
        import torch

        from engine.models.backends.attention import Placement

        loaded, layer, last = self.loaded, self.loaded.layer, slice(-len(nodes), None)
        with torch.inference_mode():
            if nodes[0].parent is None:
                cached, features = self._catch_up(request)
            else:
                cached = [
                    self.tree.add(each.tokens[-1], self.rows[each.parent][0]) for each in nodes
                ]
                features = torch.stack([self.rows[each.parent][1] for each in nodes])
            tokens, table = torch.tensor([node.token for node in cached]), loaded.embedding
            embeddings = self.target.embed(tokens) if table is None else table[tokens]
            output = layer.step(features, embeddings, Placement(self.cache, cached), len(nodes))
            features = output.normed if layer.shape.norm_output else output.features
            count = min(max(min(request.nodes, _WIDEST), SHOWN), len(loaded.ids))
            places, probs = self.target.likeliest(loaded.output(output.normed), count)
        self.rows.update(zip(nodes, zip(cached[last], features, strict=True), strict=True))
        rows = zip(loaded.ids[places].tolist(), probs, strict=True)
        return [dict(zip(*row, strict=True)) for row in rows]

"""Drafting with Medusa heads on the target's last hidden state."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pydantic import Field

from engine.drafters.base import Draft, Drafter, Drafting, Order, Supplies
from engine.drafters.shapes import best_first
from engine.drafters.store import StoredHeads, train_command
from engine.errors import DecodingError
from engine.limits import Text
from engine.models.card import Card
from engine.models.tree import Model
from engine.steps import Shortlist

if TYPE_CHECKING:
    from torch import Tensor

    from engine.drafters.heads import Heads

_SHOWN = 5  # of each head's guesses, in the trace


class Medusa(Drafter):
    """Small heads guess several tokens ahead at once. `heads` names others than the model's.

    A path gets a node only if the product of its probabilities reaches `confidence`.
    """

    title = "Medusa heads"
    type: str = "medusa"
    heads: Text | None = None
    confidence: float = Field(0.0, ge=0, le=1)

    def stored(self, target: Card, supplies: Supplies) -> StoredHeads:
        if self.heads is not None:
            if supplies.shelf.offered is not None:
                raise DecodingError("Only the operator chooses heads here, with --heads.", "heads")
            return StoredHeads.at(self.heads)
        if found := supplies.heads.find(target.name):
            return found
        raise DecodingError(
            f"{target.name} has no Medusa heads. Use another drafter, such as lookup, "
            f"or train them: {train_command(target.name)}"
        )

    def check(self, target: Card, supplies: Supplies) -> None:
        self.stored(target, supplies)

    def start(self, target: Model, supplies: Supplies) -> Drafting:
        stored = self.stored(target.card, supplies)
        files = [stored.path] if stored.path.is_file() else sorted(stored.path.iterdir())
        key = [(file, file.stat().st_mtime_ns) for file in files]
        with _LOCK:
            if target not in _LOADED or _LOADED[target][0] != key:
                _LOADED[target] = (key, _load(stored, target))
            return _Guessing(target, _LOADED[target][1], self.confidence)


@dataclass(frozen=True)
class _Loaded:
    heads: Heads
    token_map: Tensor
    notes: tuple[str, ...]
    origin: str


# One set of heads for each model in memory; they go when it does.
_LOADED: WeakKeyDictionary[Model, tuple[object, _Loaded]] = WeakKeyDictionary()
_LOCK = threading.Lock()


def _load(stored: StoredHeads, target: Model) -> _Loaded:
    import torch

    from engine.drafters import layouts
    from engine.drafters.heads import Heads

    width, size = target.card.width, target.output_rows(torch.tensor([0])).shape[1]
    try:
        record = stored.record
        if record and record["version"] != 1:
            raise DecodingError(
                f"they have format version {record['version']}; upgrade to open them"
            )
        weights = layouts.fitted(layouts.parse(layouts.read(stored.path)), size, width)
        if record:
            layouts.check_whole(weights, record)
    except DecodingError as error:
        message = f"The heads in {stored.path} cannot draft for {target.card.name}: {error}."
        raise DecodingError(message) from None
    ids = torch.arange(width) if weights.token_map is None else weights.token_map
    shared = target.output_rows(ids[:0] if weights.outputs else ids)
    trained_on, revision = stored.config.get("base_model_revision"), target.info.revision
    notes = []
    if trained_on and revision and trained_on != revision:
        notes.append(
            "The heads were trained on another revision or model, so they may guess badly."
        )
    return _Loaded(Heads(weights, shared, target.linear), ids, tuple(notes), stored.origin)


class _Guessing(Drafting):
    layers = (-1,)

    def __init__(self, target: Model, loaded: _Loaded, confidence: float) -> None:
        self.confidence = confidence
        self.target, self.loaded, self.notes = target, loaded, loaded.notes
        sees = "and, unlike the paper's, the token just chosen" if loaded.heads.fuse else "alone"
        self.about = (
            f"{len(loaded.heads.blocks)} heads read the model's hidden state {sees}. "
            f"They guess among {len(loaded.token_map):,} tokens. {loaded.origin}"
        )

    def learn(self, hidden: Sequence[Tensor]) -> None:
        self.hidden = hidden[0][-1:]

    def propose(self, order: Order) -> Draft:
        import torch

        heads, ids = self.loaded.heads, self.loaded.token_map
        with torch.inference_mode():
            root = self.target.embed(torch.tensor(order.chain.context.output[-1:]))
            state = heads.state(self.hidden, root.to(self.hidden))
            logits = heads.logits(state, min(order.depth, order.nodes, len(heads.blocks)))
            probs, places = logits.float().softmax(1).topk(min(max(order.nodes, _SHOWN), len(ids)))
        rows = zip(ids[places.cpu()].tolist(), probs.tolist(), strict=True)
        levels = [
            Shortlist(source=f"head {n}", tokens=t, probs=p) for n, (t, p) in enumerate(rows, 1)
        ]
        shown = [
            Shortlist(source=level.source, tokens=level.tokens[:_SHOWN], probs=level.probs[:_SHOWN])
            for level in levels
        ]
        return Draft(best_first(levels, order.nodes, self.confidence), shown)

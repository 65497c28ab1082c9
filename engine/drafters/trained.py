"""What Medusa and EAGLE share: finding and loading weights, and drafting a tree with them."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from pydantic import Field

from engine.drafters.base import Draft, DraftRequest, Resources
from engine.drafters.sizing import RATE_WITH_HEADS, SizedDrafter, SizedDrafting
from engine.drafters.store import Kind, StoredHeads, train_command
from engine.drafters.tree import Candidate, DraftProbs, Proposals, grow_tree, shortlist
from engine.errors import DecodingError
from engine.limits import Text
from engine.models import device_lock
from engine.models.spec import ModelSpec
from engine.models.tree import Model
from engine.records.speculation import Shortlist

# One set of each kind for each model in memory; they go when it does.
_LOADED: WeakKeyDictionary[Model, dict[Kind, tuple[object, Any]]] = WeakKeyDictionary()
_LOCK = threading.Lock()


class TrainedProposer(SizedDrafting):
    """A trained drafter at work on one run. It can say what follows any node of a draft."""

    rate = RATE_WITH_HEADS
    confidence: float  # the least value that earns a node
    max_depth: int
    autoregressive: bool  # whether each depth costs it another pass

    def next_tokens(self, request: DraftRequest, nodes: Sequence[Candidate]) -> list[DraftProbs]:
        """A round starts with the root alone. After it come children of nodes already given."""
        raise NotImplementedError

    def source(self, depth: int) -> str:
        """What to call its guesses at this depth."""
        raise NotImplementedError

    def propose(self, request: DraftRequest) -> Draft:
        request = replace(request, depth=min(request.depth, self.max_depth))
        shortlists: list[Shortlist] = []

        def expand(leaves: Sequence[Candidate], tree_size: int) -> list[Proposals]:
            # The first step is always taken: it keeps an autoregressive drafter up with the text.
            if leaves[0].parent is None:
                self.draft_cost = self.costs.draft if self.costs else 0.0
            elif self.autoregressive and not self.takes_step(leaves, tree_size):
                return [{} for _ in leaves]
            rows, source = self.next_tokens(request, leaves), self.source(leaves[0].depth + 1)
            shortlists.append(shortlist(source, rows[0]))
            return [{token: (q, source) for token, q in row.items()} for row in rows]

        def size(best: Sequence[Candidate]) -> int:
            return self.best_size([node for node in best if node.value >= self.confidence])

        self.draft = tree = grow_tree(request, expand, size)
        remark = "" if tree.nodes else "No guess is allowed and likely enough."
        return Draft(tree.guesses, shortlists, self.forecast(tree) if self.costs else remark)


class Trained(SizedDrafter):
    """`heads` names other weights than the model's own.

    A path gets a node only if the product of its probabilities reaches `confidence`.
    """

    kind: ClassVar[Kind]
    heads: Text | None = None
    confidence: float = Field(0.0, ge=0, le=1)

    def load(self, stored: StoredHeads, target: Model) -> Any:
        """The weights, ready to run. It raises `DecodingError` with what is wrong with them."""
        raise NotImplementedError

    def proposer(self, loaded: Any, target: Model) -> TrainedProposer:
        raise NotImplementedError

    def stored(self, target: ModelSpec, resources: Resources) -> StoredHeads:
        if target.is_encoder_decoder:
            raise DecodingError(
                f"{self.title} need a causal model, and {target.name} is an encoder-decoder model. "
                "Use the automatic drafter, lookup or a draft model."
            )
        if self.heads is not None:
            if resources.registry.offered is not None:
                raise DecodingError("Only the operator chooses heads here, with --heads.", "heads")
            return StoredHeads.at(self.heads)
        if found := resources.heads.find(target.name, self.kind):
            return found
        raise DecodingError(
            f"{target.name} has no {self.title}. Use another drafter, such as lookup, "
            f"or train them: {train_command(target.name, self.kind)}"
        )

    def check(self, target: ModelSpec, resources: Resources) -> None:
        self.stored(target, resources)

    def start(self, target: Model, resources: Resources) -> TrainedProposer:
        stored = self.stored(target.spec, resources)
        files = [stored.path] if stored.path.is_file() else sorted(stored.path.iterdir())
        key = [(file, file.stat().st_mtime_ns) for file in files]
        with _LOCK, device_lock.using(target.info.device):
            held = _LOADED.setdefault(target, {})
            if self.kind not in held or held[self.kind][0] != key:
                held[self.kind] = (key, self._checked(stored, target))
            new_proposer = partial(self.proposer, held[self.kind][1], target)
        drafting = new_proposer()
        drafting.measure = self.source_of_costs(target, new_proposer, resources)
        drafting.about += f" {stored.origin}"
        trained_on, revision = stored.config.get("base_model_revision"), target.info.revision
        if trained_on and revision and trained_on != revision:
            drafting.notes = (
                "The heads were trained on another revision or model, so they may guess badly.",
            )
        return drafting

    def _checked(self, stored: StoredHeads, target: Model) -> Any:
        try:
            if stored.record and (version := stored.record["version"]) != 1:
                raise DecodingError(f"they have format version {version}; upgrade to open them")
            return self.load(stored, target)
        except DecodingError as error:
            message = f"The heads in {stored.path} cannot draft for {target.spec.name}: {error}."
            raise DecodingError(message) from None

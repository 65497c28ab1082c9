"""Every available source of guesses in one tree, which is as large as is profitable here.

The tree grows as in EAGLE-2 (Li et al., 2024), from a mixture of a trained drafter, prompt lookup
and token recycling.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from engine.drafters.auto.sources import CalibratedLookup, TokenRecycling, mixture
from engine.drafters.base import Draft, Drafting, DraftRequest, Resources
from engine.drafters.costs import Costs
from engine.drafters.eagle.drafter import Eagle
from engine.drafters.medusa.drafter import Medusa
from engine.drafters.sizing import RATE_WITH_HEADS, SizedDrafter, SizedDrafting
from engine.drafters.trained import TrainedProposer
from engine.drafters.tree import Candidate, DraftProbs, Proposals, grow_tree, shortlist
from engine.errors import DecodingError
from engine.models.tree import Model
from engine.records.speculation import Shortlist
from engine.samplers.maths import Row

if TYPE_CHECKING:
    from torch import Tensor

_MAX_PROBABILITY = 0.98


class Auto(SizedDrafter):
    """The best trained drafter, prompt lookup and token recycling, merged into one tree.

    If `sized`, a guess gets a node only if it should save more time than the node costs here.
    """

    title = "Automatic"
    type: str = "auto"
    sized: bool = True

    def start(self, target: Model, resources: Resources) -> Drafting:
        trained, start_another, notes = None, None, []
        for drafter in (Eagle(), Medusa()):
            try:
                if resources.heads.find(target.spec.name, drafter.kind):
                    trained = drafter.start(target, resources)
                    start_another = partial(drafter.start, target, resources)  # to be timed
                    break
            except DecodingError as error:
                notes.append(f"{error} The automatic drafter goes on without them.")
        proposer = AutoProposer(trained, self.source_of_costs(target, start_another, resources))
        proposer.notes += tuple(notes)
        return proposer


class AutoProposer(SizedDrafting):
    """Its candidates' probabilities are calibrated already, since no one source gave them."""

    def __init__(
        self, trained: TrainedProposer | None, measure: Callable[[int], Costs] | None
    ) -> None:
        self.trained, self.measure = trained, measure
        self.about = "Lookup and token recycling fill one tree."
        if trained:
            self.layers, self.reads_prompt = trained.layers, trained.reads_prompt
            self.about = f"Lookup and token recycling join a trained drafter. {trained.about}"
            self.notes, self.rate = trained.notes, RATE_WITH_HEADS
        self.lookup, self.recycling = CalibratedLookup(), TokenRecycling()
        # The round under way:
        self.shortlists: list[Shortlist] = []
        self.asks_trained = False

    def chance(self, node: Candidate) -> float:
        return node.value

    def uncalibrated(self, node: Candidate) -> float:
        return node.q / self.calibration

    def learn(self, hidden: Sequence[Tensor]) -> None:
        if self.trained:
            self.trained.learn(hidden)

    def propose(self, request: DraftRequest) -> Draft:
        at = request.chain.context
        self.lookup.read(at.source + at.prompt, at.output)
        self.asks_trained = True
        self.draft = tree = grow_tree(request, partial(self._expand, request), self.best_size)
        remark = self.forecast(tree) if tree.had_candidates else "No source has a guess."
        return Draft(tree.guesses, self.shortlists, remark)

    def _expand(
        self, request: DraftRequest, leaves: Sequence[Candidate], tree_size: int
    ) -> list[Proposals]:
        proposals: list[Proposals] = []
        calibration = self.calibration
        for leaf, trained in zip(
            leaves, self._ask_trained(request, leaves, tree_size), strict=True
        ):
            source = self.trained.source(leaf.depth + 1) if self.trained else ""
            lookup = self.lookup.next_tokens(leaf.tokens[1:])
            recycled = self.recycling.next_tokens(leaf.tokens[-1])
            mixed = mixture(trained, source, lookup, recycled).items()
            proposals.append(
                {token: (min(q * calibration, _MAX_PROBABILITY), by) for token, (q, by) in mixed}
            )
            if leaf.parent is None:
                named = {source: trained, "lookup": lookup, "recycling": recycled}
                self.shortlists = [shortlist(name, probs) for name, probs in named.items() if probs]
        return proposals

    def _ask_trained(
        self, request: DraftRequest, leaves: Sequence[Candidate], tree_size: int
    ) -> list[DraftProbs]:
        """Once a step is skipped, it lacks the state to go deeper in this round."""
        trained = self.trained
        if trained and self.asks_trained and min(leaf.depth for leaf in leaves) < trained.max_depth:
            needs_a_pass = trained.autoregressive or leaves[0].parent is None
            if not needs_a_pass or self.takes_step(leaves, tree_size):
                return trained.next_tokens(request, leaves)
        self.asks_trained = False
        return [{} for _ in leaves]

    def watch(self, logits: Row, accepted: Sequence[int]) -> None:
        if tree := self.draft:
            # Backwards, so that the likeliest node has the last word on a token that several hold.
            for node, row in reversed([*zip([tree.root, *tree.nodes], logits, strict=True)]):
                self.recycling.update(node.tokens[-1], row)
        super().watch(logits, accepted)

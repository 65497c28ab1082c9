"""Every available source of guesses in one tree, which is as large as is profitable here.

The tree grows as in EAGLE-2 (Li et al., 2024), from a mixture of a trained drafter, prompt lookup
and token recycling. A node's value estimates the chance that it is accepted, so a tree of n nodes
should give 1 + Σ value tokens, at a cost of `verify[n]`.

Costs are in units of one plain pass, and `rate` is the run's tokens per unit so far. The best n is
the one with the highest Σ value − rate × verify[n].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from engine.drafters.auto import costs
from engine.drafters.auto.costs import Costs
from engine.drafters.auto.sources import CalibratedLookup, TokenRecycling, mixture
from engine.drafters.base import Draft, Drafter, Drafting, DraftRequest, Resources
from engine.drafters.eagle.drafter import Eagle
from engine.drafters.medusa.drafter import Medusa
from engine.drafters.trained import TrainedProposer
from engine.drafters.tree import Candidate, DraftProbs, DraftTree, Proposals, grow_tree, shortlist
from engine.errors import DecodingError
from engine.models.tree import Model
from engine.records.speculation import Shortlist
from engine.samplers.maths import Row

if TYPE_CHECKING:
    from torch import Tensor

_TOKENS_PER_STEP = 0.6  # accepted from one step of the trained drafter, under a node of value 1
_DECAY = 0.96  # of the running averages, each round
_PRIOR_ACCEPTED = 6  # guesses that count as expected and accepted before the run starts
_MAX_PROBABILITY = 0.98


class Auto(Drafter):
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
        measure = partial(costs.measure, target, start_another, resources=resources)
        proposer = AutoProposer(trained, measure if self.sized else None)
        proposer.notes += tuple(notes)
        return proposer


class AutoProposer(Drafting):
    def __init__(
        self, trained: TrainedProposer | None, measure: Callable[[int], Costs] | None
    ) -> None:
        self.trained, self.measure = trained, measure
        self.about = "Lookup and token recycling fill one tree."
        if trained:
            self.layers, self.reads_prompt = trained.layers, trained.reads_prompt
            self.about = f"Lookup and token recycling join a trained drafter. {trained.about}"
            self.notes = trained.notes
        self.lookup, self.recycling = CalibratedLookup(), TokenRecycling()
        self.costs: Costs | None = None  # None: the tree fills its budget
        self.rate = 1.3 if trained else 1.0
        self.accepted = self.expected = 0.0  # running counts of guesses
        # The round under way:
        self.tree: DraftTree | None = None
        self.shortlists: list[Shortlist] = []
        self.draft_cost = 0.0
        self.asks_trained = False

    def prepare(self, nodes: int, deterministic: bool) -> None:
        if self.measure and not deterministic:
            self.costs = self.measure(nodes)

    def learn(self, hidden: Sequence[Tensor]) -> None:
        if self.trained:
            self.trained.learn(hidden)

    def propose(self, request: DraftRequest) -> Draft:
        self.lookup.read(request.chain.context.prompt, request.chain.context.output)
        self.draft_cost, self.asks_trained = 0.0, True
        self.tree = grow_tree(request, partial(self._expand, request), self._best_size)
        return Draft(self.tree.guesses, self.shortlists, self._remark(self.tree))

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
        trained = self.trained if self.asks_trained else None
        if not (trained and self._step_is_profitable(trained, leaves, tree_size)):
            self.asks_trained = False
            return [{} for _ in leaves]
        makes_a_pass = trained.autoregressive or leaves[0].parent is None
        if self.costs and makes_a_pass:
            self.draft_cost += self.costs.draft
        return trained.next_tokens(request, leaves)

    def _step_is_profitable(
        self, trained: TrainedProposer, leaves: Sequence[Candidate], tree_size: int
    ) -> bool:
        if min(leaf.depth for leaf in leaves) >= trained.max_depth:
            return False
        already_paid = tree_size > 0 and not trained.autoregressive
        if self.costs is None or already_paid:
            return True
        verify = self.costs.verify[: tree_size + 3]
        node_price = self.rate * (verify[-1] - verify[0]) / (len(verify) - 1)  # in tokens
        expected = _TOKENS_PER_STEP * self.calibration
        gain = sum(max(0.0, expected * leaf.value - node_price) for leaf in leaves)
        return gain > self.rate * self.costs.draft

    def _best_size(self, best: Sequence[Candidate]) -> int:
        if self.costs is None:
            return len(best)
        expected = accumulate((node.value for node in best), initial=0.0)
        gains = [
            tokens - self.rate * cost
            for tokens, cost in zip(expected, self.costs.verify, strict=False)
        ]
        return gains.index(max(gains))

    @property
    def calibration(self) -> float:
        """Accepted guesses for each that was expected. Sampling or a constraint lowers it."""
        return (self.accepted + _PRIOR_ACCEPTED) / (self.expected + _PRIOR_ACCEPTED)

    def watch(self, logits: Row, accepted: Sequence[int]) -> None:
        tree, self.tree = self.tree, None
        if tree is None:  # the last round, which has no room for a draft
            return
        # Backwards, so that the likeliest node has the last word on a token that several hold.
        for node, row in reversed([*zip([tree.root, *tree.nodes], logits, strict=True)]):
            self.recycling.update(node.tokens[-1], row)

        reached = [tree.root, *(tree.nodes[index] for index in accepted)]
        expected = sum(node.q for node in tree.nodes if node.parent in reached) / self.calibration
        self.accepted = _DECAY * self.accepted + len(accepted)
        self.expected = _DECAY * self.expected + expected
        if self.costs:
            cost = self.costs.verify[len(tree.nodes)] + self.draft_cost
            surplus = (
                len(reached) - self.rate * cost
            )  # tokens written, beyond the usual for that cost
            self.rate = max(1.0, self.rate + (1 - _DECAY) * surplus)

    def _remark(self, tree: DraftTree) -> str:
        if not tree.nodes:
            return (
                "No guess is worth its time here."
                if tree.had_candidates
                else "No source has a guess."
            )
        tokens = f"They should give {1 + sum(node.value for node in tree.nodes):.1f} tokens"
        if self.costs is None:
            return f"{tokens}."
        cost = self.costs.verify[len(tree.nodes)] + self.draft_cost
        return f"{tokens}, in the time of {cost:.1f} plain passes."

"""How large a draft tree is profitable on this device.

A node's value estimates the chance that it is accepted, so a tree of n nodes should give
1 + Σ value tokens, at a cost of `verify[n]`. Costs are in units of one plain pass, and `rate` is
the run's tokens per unit so far. The best n is the one with the highest Σ value − rate × verify[n].
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Self

from pydantic import Field

from engine.drafters import costs
from engine.drafters.base import Drafter, Drafting, Resources
from engine.drafters.costs import Costs
from engine.drafters.tree import Candidate, DraftTree
from engine.models.tree import Model
from engine.samplers.maths import Row

if TYPE_CHECKING:
    from engine.drafters.trained import TrainedProposer

RATE_WITH_HEADS = 1.3  # what a run with a trained drafter starts from
_TOKENS_PER_STEP = 0.6  # accepted from one step of a trained drafter, under a node of value 1
_DECAY = 0.96  # of the running averages, each round
_PRIOR_ACCEPTED = 6  # guesses that count as expected and accepted before the run starts


class SizedDrafter(Drafter):
    """If `sized`, a guess gets a node only if it should save more time than the node costs here.

    The trace's recipe then has the `costs` that were measured, and with those it grows the same
    trees on any machine.
    """

    sized: bool = False
    costs: Costs | None = Field(None, exclude_if=lambda given: given is None)

    def __eq__(self, other: object) -> bool:
        """`costs` are a record of one machine, and not a setting."""
        if not isinstance(other, SizedDrafter):
            return NotImplemented
        return self.model_dump(exclude={"costs"}) == other.model_dump(exclude={"costs"})

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"costs"}))

    def source_of_costs(
        self, target: Model, trained: Callable[[], "TrainedProposer"] | None, resources: Resources
    ) -> Callable[[int], Costs] | None:
        """`trained` starts a copy of the trained drafter, to be timed."""
        if not self.sized:
            return None
        if given := self.costs:
            return lambda budget: given
        return partial(costs.measure, target, trained, resources=resources)

    def as_started(self, drafting: Drafting) -> Self:
        measured = drafting.costs if isinstance(drafting, SizedDrafting) else None
        return self if measured is None else self.model_copy(update={"costs": measured})


class SizedDrafting(Drafting):
    """A drafter that gives a guess a node only if that should save more time than it costs."""

    measure: Callable[[int], Costs] | None = None  # the costs up to a budget
    costs: Costs | None = None  # None: the tree fills its budget
    rate = 1.0
    accepted = expected = 0.0  # running counts of guesses
    # The round under way:
    draft: DraftTree | None = None
    draft_cost = 0.0

    def prepare(self, nodes: int, deterministic: bool) -> None:
        if self.measure and not deterministic:
            self.costs = self.measure(nodes)

    @property
    def calibration(self) -> float:
        """Accepted guesses for each that was expected. Sampling or a constraint lowers it."""
        return (self.accepted + _PRIOR_ACCEPTED) / (self.expected + _PRIOR_ACCEPTED)

    def chance(self, node: Candidate) -> float:
        """That it is accepted."""
        return min(1.0, node.value * self.calibration**node.depth)

    def uncalibrated(self, node: Candidate) -> float:
        """Its probability given its parent, as its source gave it."""
        return node.q

    def best_size(self, best: Sequence[Candidate]) -> int:
        if self.costs is None:
            return len(best)
        expected = accumulate(map(self.chance, best), initial=0.0)
        gains = [
            tokens - self.rate * cost
            for tokens, cost in zip(expected, self.costs.verify, strict=False)
        ]
        return gains.index(max(gains))

    def takes_step(self, leaves: Sequence[Candidate], tree_size: int) -> bool:
        """Whether a pass of the trained drafter over `leaves` is profitable. It counts the cost."""
        if self.costs is None:
            return True
        verify = self.costs.verify[: tree_size + 3]
        node_price = self.rate * (verify[-1] - verify[0]) / (len(verify) - 1)  # in tokens
        expected = _TOKENS_PER_STEP * self.calibration
        gain = sum(max(0.0, expected * self.chance(leaf) - node_price) for leaf in leaves)
        if is_profitable := gain > self.rate * self.costs.draft:
            self.draft_cost += self.costs.draft
        return is_profitable

    def watch(self, logits: Row, accepted: Sequence[int]) -> None:
        tree, self.draft = self.draft, None
        if tree is None:  # the last round, which has no room for a draft
            return
        reached = [tree.root, *(tree.nodes[index] for index in accepted)]
        expected = sum(self.uncalibrated(node) for node in tree.nodes if node.parent in reached)
        self.accepted = _DECAY * self.accepted + len(accepted)
        self.expected = _DECAY * self.expected + expected
        if self.costs:
            cost = self.costs.verify[len(tree.nodes)] + self.draft_cost
            surplus = len(reached) - self.rate * cost  # tokens beyond the usual for that cost
            self.rate = max(1.0, self.rate + (1 - _DECAY) * surplus)
        self.draft_cost = 0.0

    def forecast(self, tree: DraftTree) -> str:
        """What `tree` should give, as a sentence."""
        if not tree.nodes:
            return "No guess is worth its time here."
        tokens = f"They should give {1 + sum(map(self.chance, tree.nodes)):.1f} tokens"
        if self.costs is None:
            return f"{tokens}."
        cost = self.costs.verify[len(tree.nodes)] + self.draft_cost
        return f"{tokens}, in the time of {cost:.1f} plain passes."

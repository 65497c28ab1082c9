"""Every source of guesses at hand, in one tree, as large as pays on this device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from engine.drafters import costs
from engine.drafters.base import ROOT, Draft, Drafter, Drafting, Order, Supplies
from engine.drafters.costs import Costs
from engine.drafters.eagle import Eagle
from engine.drafters.growth import Advice, Advising, Branch, guesses, legal, likeliest, shortlist
from engine.drafters.medusa import Medusa
from engine.drafters.memories import Echoes, Recycled
from engine.errors import DecodingError
from engine.models.tree import Model
from engine.samplers.maths import Row

if TYPE_CHECKING:
    from torch import Tensor

# These two were fitted on the 135M model's answers to prompts held out from training.
_RECYCLING = (0.55, 0.33)  # its share of the probability: alone, and beside a trained drafter
_AGREEING = (0.9, 0.2, 0.35)  # weights for the log-odds of lookup and of the others; an offset

_YIELD = 0.6  # accepted tokens to expect from a step of the trained drafter, for a certain branch
_MEMORY = 0.96  # of the running averages, by round
_PRIOR_HITS = 6


class Auto(Drafter):
    """The best trained drafter, prompt lookup and token recycling, merged into one tree.

    If `sized`, a guess gets a node only if it should save more time than the node costs here.
    """

    title = "Automatic"
    type: str = "auto"
    sized: bool = True

    def start(self, target: Model, supplies: Supplies) -> Drafting:
        trained, another, notes = None, None, []
        for drafter in (Eagle(), Medusa()):
            try:
                if trained is None and supplies.heads.find(target.card.name, drafter.kind):
                    trained = drafter.start(target, supplies)
                    another = partial(drafter.start, target, supplies)  # to be timed
            except DecodingError as error:
                notes.append(f"{error} The automatic drafter goes on without them.")
        measure = partial(costs.measure, target, another, supplies=supplies) if self.sized else None
        drafting = _Merging(trained, measure)
        drafting.notes += tuple(notes)
        return drafting


def _log_odds(p: float) -> float:
    p = min(max(p, 0.01), 0.99)
    return math.log(p / (1 - p))


def merged(
    trained: Advice, source: str, echo: Advice, recycled: Advice
) -> dict[int, tuple[float, str]]:
    """Each token's chance to come next, and the source that speaks most for it."""
    share = _RECYCLING[bool(trained)]
    chances = {token: (q * (1 - share * bool(recycled)), source) for token, q in trained.items()}
    for token, q in recycled.items():
        other = chances.get(token, (0.0, ""))
        chances[token] = (other[0] + share * q, other[1] if other[0] > share * q else "recycling")
    for token, rate in echo.items():
        other, believed = chances.get(token, (0.0, "")), rate
        if trained:
            own, theirs, offset = _AGREEING
            believed = 1 / (
                1 + math.exp(-own * _log_odds(rate) - theirs * _log_odds(other[0]) - offset)
            )
        rest = (1 - believed) / max(1 - other[0], 1e-3)
        chances = {each: (q * rest, by) for each, (q, by) in chances.items()}
        chances[token] = (believed, other[1] if other[0] > rate else "lookup")
    return chances


class _Merging(Drafting):
    """Time is counted in plain passes, and is worth `rate` tokens each: what the run has made."""

    def __init__(self, trained: Advising | None, measure: partial[Costs] | None) -> None:
        self.trained, self.measure = trained, measure
        self.about = "Lookup and token recycling fill one tree."
        if trained:
            self.layers, self.reads_prompt = trained.layers, trained.reads_prompt
            self.about = f"Lookup and token recycling join a trained drafter. {trained.about}"
            self.notes = trained.notes
        self.costs: Costs | None = None
        self.echoes: Echoes | None = None
        self.recycled = Recycled()
        self.rate = 1.3 if trained else 1.0
        self.hits = self.expected = 0.0
        self.tree: list[Branch] = []  # the last draft, with its root
        self.spent = 0.0

    def prepare(self, nodes: int, timeless: bool) -> None:
        if self.measure and not timeless:
            self.costs = self.measure(nodes)

    def learn(self, hidden: Sequence[Tensor]) -> None:
        if self.trained:
            self.trained.learn(hidden)

    @property
    def trust(self) -> float:
        """Accepted guesses for each that was expected. Sampling or a constraint lowers it."""
        return (self.hits + _PRIOR_HITS) / (self.expected + _PRIOR_HITS)

    def propose(self, order: Order) -> Draft:
        context, trained, trust = order.chain.context, self.trained, self.trust
        self.echoes = self.echoes or Echoes(context.prompt)
        self.echoes.read(context.output)
        root, shown, self.spent = Branch(context.output[-1:]), [], 0.0
        offered: list[Branch] = []
        kept, growing = offered, [root]
        while growing:
            if trained and self._worth_a_step(trained, growing, len(kept)):
                advised = trained.advise(order, growing)
                self.spent += (
                    self.costs.draft if self.costs and (trained.steps or not offered) else 0
                )
            else:
                trained, advised = None, [{}] * len(growing)
            for branch, advice in zip(growing, advised, strict=True):
                source = trained.source(branch.depth + 1) if trained else ""
                echo = self.echoes.advise(branch.tokens[1:])
                recycled = self.recycled.advise(branch.tokens[-1])
                chances = merged(advice, source, echo, recycled)
                for token, (q, by) in (
                    legal(order, chances) if branch is root else chances
                ).items():
                    offered.append(branch.child(token, min(q * trust, 0.98), by))
                branch.grown = True
                if branch is root:
                    named = {source: advice, "lookup": echo, "recycling": recycled}
                    shown = [shortlist(name, each) for name, each in named.items() if each]
            offered = likeliest(offered, order.nodes)
            kept = offered[: self._paying(offered)]
            growing = [b for b in kept[: order.nodes - 1] if not b.grown and b.depth < order.depth]
        self.tree = [root, *kept]
        return Draft(guesses(kept), shown, self._remark(kept, bool(offered)))

    def _paying(self, offered: Sequence[Branch]) -> int:
        """How many of the likeliest bring the most tokens for their time."""
        if self.costs is None:
            return len(offered)
        tokens = accumulate((branch.chance for branch in offered), initial=0.0)
        gains = [t - self.rate * c for t, c in zip(tokens, self.costs.verify, strict=False)]
        return gains.index(max(gains))

    def _worth_a_step(self, trained: Advising, growing: Sequence[Branch], kept: int) -> bool:
        if min(branch.depth for branch in growing) >= trained.deepest:
            return False
        if self.costs is None or (kept and not trained.steps):
            return True
        verify = self.costs.verify[: kept + 3]
        node = self.rate * (verify[-1] - verify[0]) / (len(verify) - 1)
        gain = sum(max(0.0, _YIELD * self.trust * branch.chance - node) for branch in growing)
        return gain > self.rate * self.costs.draft

    def _remark(self, kept: Sequence[Branch], offered: bool) -> str:
        if not kept:
            return "No guess is worth its time here." if offered else "No source has a guess."
        tokens = f"They should give {1 + sum(branch.chance for branch in kept):.1f} tokens"
        if self.costs is None:
            return f"{tokens}."
        time = self.costs.verify[len(kept)] + self.spent
        return f"{tokens}, in the time of {time:.1f} plain passes."

    def watch(self, logits: Row, accepted: Sequence[int]) -> None:
        if len(self.tree) != len(logits):  # a last round, for which it was not asked
            return
        for branch, row in reversed([*zip(self.tree, logits, strict=True)]):
            self.recycled.note(branch.tokens[-1], row)
        reached = [self.tree[index + 1] for index in (ROOT, *accepted)]
        expected = sum(branch.q for branch in self.tree if branch.parent in reached) / self.trust
        self.hits = _MEMORY * self.hits + len(accepted)
        self.expected = _MEMORY * self.expected + expected
        if self.costs:
            time = self.costs.verify[len(self.tree) - 1] + self.spent
            self.rate = max(1.0, self.rate + (1 - _MEMORY) * (len(reached) - self.rate * time))

"""The Beam tab's state, and a search as far as the cursor."""

import itertools
import math
from functools import cached_property
from typing import Any, ClassVar

from engine import DecodingError
from engine.records import Hypothesis
from engine.strategies import Beam
from playground.features.base.branching import BranchingScene, BranchingState
from playground.runs.run import StoredRun
from playground.ui import labels


class BeamState(BranchingState):
    looking: ClassVar[tuple[str, ...]] = ("cursor", "stage", "node")
    aside: ClassVar[tuple[str, ...]] = ("branches", "stage", "strategy", "constraint")

    strategy: dict[str, Any]
    constraint: Any = None
    node: int | None = None  # the hypothesis that was clicked

    def recipe_fields(self) -> dict[str, Any]:
        return {"strategy": self.strategy, "constraint": self.constraint}


class SearchTree:
    """Every hypothesis of a run, by its id."""

    def __init__(self, run: StoredRun) -> None:
        self.steps = [step.search for step in run.trace.steps if step.search]
        self.by_id = {each.id: each for step in self.steps for each in step.hypotheses}
        self.depth = {e.id: n for n, step in enumerate(self.steps, 1) for e in step.hypotheses}
        self.extended = {each.parent for each in self.by_id.values()}
        # A column is ordered by parent, so that no edges cross.
        self.columns: list[list[Hypothesis]] = []
        rows = {0: 0}
        for step in self.steps:
            self.columns.append(sorted(step.hypotheses, key=lambda e: (e.group, rows[e.parent])))
            rows = {each.id: row for row, each in enumerate(self.columns[-1])}

    def path(self, id: int) -> list[Hypothesis]:
        found = []
        while id:
            found.append(self.by_id[id])
            id = found[-1].parent
        return found[::-1]


class BeamScene(BranchingScene):
    ui: BeamState

    @property
    def strategy(self) -> Beam:
        if not isinstance(strategy := self.run.trace.recipe.strategy, Beam):
            raise DecodingError("This run is no beam search. Generate makes one.")
        return strategy

    @cached_property
    def tree(self) -> SearchTree:
        if not (tree := self.run.derived(SearchTree)).steps:
            raise DecodingError("This run has no step of a search. Generate makes one.")
        return tree

    @property
    def count(self) -> int:
        return len(self.tree.steps)

    @cached_property
    def greedy(self) -> StoredRun | None:
        return self.host.store.get(self.run.companion)

    @cached_property
    def greedy_tokens(self) -> list[int]:
        return self.greedy.trace.tokens if self.greedy else []

    @cached_property
    def greedy_scores(self) -> list[float]:
        choices = self.greedy.choices[: len(self.greedy_tokens)] if self.greedy else []
        return list(itertools.accumulate(math.log(choice.prob) for choice in choices))

    @cached_property
    def on_greedy(self) -> list[int]:
        """The hypotheses that greedy decoding also wrote, from the root on."""
        found = [0]
        for step, wrote in zip(self.tree.steps, self.greedy_tokens, strict=False):
            same = [h.id for h in step.hypotheses if (h.parent, h.token) == (found[-1], wrote)]
            if not same:
                break
            found.append(same[0])
        return found

    @cached_property
    def chosen(self) -> Hypothesis | None:
        """The one that was clicked, while it is in the tree; else the result or the best so far."""
        tree, clicked = self.tree, self.ui.node
        if clicked in tree.by_id and tree.depth[clicked] <= self.cursor + 1:
            return tree.by_id[clicked]
        step = tree.steps[self.cursor]
        if step.ranking:
            return tree.by_id[step.ranking[0].id]
        return max(step.hypotheses, key=lambda each: each.running, default=None)

    def fate(self, each: Hypothesis) -> str:
        tree, trace = self.tree, self.run.trace
        if each.cutoff is not None:
            gap = each.cutoff - each.running
            return f"pruned, {gap:.2f} under the cut-off of {each.cutoff:.2f}"
        last_step = tree.depth[each.id] == len(tree.steps)
        at_the_limit = len(trace.recipe.prefix) + tree.depth[each.id] >= trace.recipe.max_tokens
        if each.status == "live" and not at_the_limit:
            if each.id in tree.extended or (last_step and trace.finish in (None, "cancelled")):
                return "it goes on"
            if last_step:
                return "it was still open when the search ended"
            return "it stayed in the beam, but nothing that was kept follows it"
        cut = at_the_limit and each.token not in trace.end_tokens
        ended = "it ends at the length limit" if cut else "finished"
        if each.id in tree.steps[-1].pool:
            return f"{ended}, and is in the pool at the end"
        return f"{ended}, but texts that rank higher pushed it out of the pool"

    def caption(self) -> tuple[str, ...]:
        return *labels.caption(self.run.trace.recipe), f"Step {self.cursor + 1:,} of the search"

"""The Speculate tab's state, and one phase of one round of a run."""

from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field

from engine import DecodingError, Step
from engine.extend import Frozen
from engine.records import Round
from engine.strategies import RuleName, Speculative
from engine.studies import Point, Race, Tally
from playground.features.base.branching import BranchingScene, BranchingState
from playground.runs.run import StoredRun
from playground.ui import labels
from playground.ui.state import Facts

PHASES = ("draft", "verify", "accept")  # the cursor takes a step for each, in every round
SIZED = ("auto", "medusa", "eagle")  # the drafters that can fit their tree to the machine
DISTURBED = "Other runs shared the model meanwhile, so these times say little. Measure again."
DRAFT, VERIFY, ACCEPT = range(len(PHASES))


class Raced(Frozen):
    run: str
    result: Race
    recorded: bool = False


class Curve(Frozen):
    key: str  # of the settings that it was measured with
    about: str
    caption: tuple[str, ...]
    points: tuple[Point, ...] = Field(min_length=1, max_length=64)


class Tallied(Frozen):
    run: str
    about: str
    caption: tuple[str, ...]
    result: Tally


class SpeculateState(BranchingState):
    looking: ClassVar[tuple[str, ...]] = ("cursor", "stage", "node")
    aside: ClassVar[tuple[str, ...]] = (
        *("branches", "stage", "drafter", "draft", "sampled", "sized", "nodes", "confidence"),
        *("accept", "pick", "constraint", "race", "curve", "tally", "plugin_fields"),
    )

    drafter: str = "medusa"
    draft: str
    sampled: bool = True
    sized: bool = True
    nodes: Any = 7
    confidence: dict[str, Any] = Field(
        default_factory=lambda: {"medusa": 0, "eagle": 0, "model": 0.1}
    )
    # For each drafter, the fields that came with a recipe and have no control.
    plugin_fields: dict[str, dict[str, Any]] = Field(default_factory=dict)
    accept: RuleName = "exact"
    pick: Literal["sample", "greedy"] = "sample"
    constraint: Any = None
    node: tuple[int, int] | None = None  # the round and the box that was clicked
    race: Raced | None = None
    curve: Curve | None = None
    tally: Tallied | None = None

    def recipe_fields(self) -> dict[str, Any]:
        drafter: dict[str, Any] = {**self.plugin_fields.get(self.drafter, {}), "type": self.drafter}
        if self.drafter == "model":
            drafter |= {"model": self.draft, "sampled": self.sampled}
        if self.drafter in SIZED:
            drafter["sized"] = self.sized
        if self.drafter in self.confidence:
            drafter["confidence"] = self.confidence[self.drafter]
        settings = {"nodes": self.nodes, "accept": self.accept, "greedy": self.pick == "greedy"}
        strategy = {"type": "speculative", "drafter": drafter, **settings}
        return {"strategy": strategy, "constraint": self.constraint}


def rounds_of(run: StoredRun) -> list[Step]:
    return [step for step in run.trace.steps if step.round is not None]


def accept_phase(number: int) -> int:
    """The cursor at which the round `number`, from 0, has been judged."""
    return len(PHASES) * max(0, number) + ACCEPT


class SpeculateScene(BranchingScene):
    """Of a round's boxes, 0 is the root, i + 1 is node i, and the model's own token comes last."""

    ui: SpeculateState

    @property
    def strategy(self) -> Speculative:
        if not isinstance(strategy := self.run.trace.recipe.strategy, Speculative):
            raise DecodingError("This run has no drafter. Generate makes one that has.")
        return strategy

    @property
    def rounds(self) -> list[Step]:
        return self.run.derived(rounds_of)

    @property
    def count(self) -> int:
        return len(PHASES) * len(self.rounds)

    @property
    def number(self) -> int:
        """Of the round on show, from 0."""
        return self.cursor // len(PHASES)

    @property
    def phase(self) -> int:
        return self.cursor % len(PHASES)

    @property
    def step(self) -> Step:
        return self.rounds[self.number]

    @property
    def round(self) -> Round:
        assert self.step.round is not None
        return self.step.round

    @property
    def added(self) -> int | None:
        """The token that the model added, unless the run ended before it."""
        return next(iter(self.step.tokens[len(self.round.accepted) :]), None)

    @property
    def boxes_shown(self) -> int:
        return 1 + len(self.round.nodes) + (self.added is not None and self.phase == ACCEPT)

    @cached_property
    def selected(self) -> int:
        """The box that was clicked; or else the guess at which the accepted path ended."""
        nodes, last, clicked = self.round.nodes, [-1, *self.round.accepted][-1], self.ui.node
        if clicked and clicked[0] == self.number and 0 <= clicked[1] < self.boxes_shown:
            return clicked[1]
        if self.phase != ACCEPT:
            return min(1, len(nodes))
        return 1 + next((index for index, node in enumerate(nodes) if node.parent == last), last)

    def cursor_at(self, run: StoredRun, position: int) -> int:
        """The round that wrote the token at `position`."""
        return accept_phase(sum(step.position <= position for step in rounds_of(run)) - 1)

    def caption(self) -> tuple[str, ...]:
        where = f"Round {self.number + 1:,}, at its {PHASES[self.phase]} step"
        return *labels.caption(self.run.trace.recipe), where

    def facts(self) -> Facts:
        return super().facts().model_copy(update={"group": self.number})

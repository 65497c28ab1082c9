"""The Learn tab's state, and the scene of the tab whose panels a lesson borrows."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from engine import DecodingError, Recipe
from engine.errors import quoted
from engine.extend import Frozen
from engine.vocabulary import Piece
from playground.features.base.scene import Scene
from playground.features.learn.course import BLACKBOARD, lessons
from playground.features.learn.lessons import Case, Lesson
from playground.runs.run import SavedRun, StoredRun
from playground.ui.actions import Action, Set
from playground.ui.state import Facts, FeatureState, applied, set_recipe

BOARDS = {
    "Peaked": "Paris 0.92\nLyon 0.04\nNice 0.02\ncheese 0.015\nend 0.005",
    "Middling": "cat 0.4\ndog 0.3\nowl 0.15\nfox 0.1\nend 0.05",
    "Flat": "red 0.18\nblue 0.17\ngreen 0.17\ngold 0.16\ngrey 0.16\npink 0.16",
}
_TREE = """\
the 0.6
  cat 0.5
    sleeps 0.6
    purrs 0.4
  dog 0.4
    sleeps 0.9
    barks 0.1
a 0.4
  bird 0.9
    sings 0.8
    flies 0.2"""
_BOARD_CHAIN = [
    {"type": "temperature", "enabled": True, "value": 0.8},
    {"type": "top_p", "enabled": True, "p": 0.9},
]


class Prediction(Frozen):
    """How a model cuts a learner's text into tokens, and what it expects next."""

    model: str
    text: str
    tokens: tuple[tuple[int, Piece], ...]  # each with its id
    likeliest: tuple[tuple[Piece, float], ...]  # each with its probability
    vocabulary_size: int


class LearnState(FeatureState):
    looking: ClassVar[tuple[str, ...]] = (
        "lesson",
        "case",
        "guess",
        "cursor",
        "node",
        "stage",
        "chain",
    )
    aside: ClassVar[tuple[str, ...]] = ("guess", "stage")

    lesson: str
    case: int = Field(0, ge=0)
    guess: int | None = None
    node: Any = None
    chain: Any = ()  # of the case on show, as the visitor has moved it
    board: str = BOARDS["Middling"]
    written: str = ""
    seed: int = Field(7, ge=0)
    board_chain: Any = _BOARD_CHAIN
    on_tree: bool = False  # whether the blackboard holds a tree, and not one distribution
    tree: str = _TREE
    tree_method: Literal["beam", "mask"] = "beam"
    tree_beams: int = Field(2, ge=1, le=6)
    tree_allowed: str = "the dog barks\na bird sings"
    own_text: str = "My neighbour keeps unbelievably noisy"
    prediction: Prediction | None = None

    @field_validator("lesson")
    @classmethod
    def _known(cls, id: str) -> str:
        if id not in (*lessons(), BLACKBOARD):
            raise DecodingError(f"This server has no such lesson: {quoted(id)}.")
        return id


def entering(id: str, number: int = 0) -> dict[str, Any]:
    """The state in which a case opens."""
    if id == BLACKBOARD:
        return {"lesson": id, "case": 0, "cursor": 0, "stage": -1}
    stages = lessons()[id].shown(number)[0].recipe.model_dump(mode="json")["chain"]
    place = {"lesson": id, "case": number, "cursor": lessons()[id].cases[number].cursor}
    return {**place, "node": None, "stage": len(stages) - 1, "chain": stages}


class LearnScene(Scene):
    ui: LearnState

    @property
    def at_the_board(self) -> bool:
        return self.ui.lesson == BLACKBOARD

    @property
    def lesson(self) -> Lesson:
        if self.at_the_board:
            raise DecodingError("The blackboard has no run. Its figure and a link can be saved.")
        return lessons()[self.ui.lesson]

    @property
    def case_number(self) -> int:
        return min(self.ui.case, len(self.lesson.cases) - 1)

    @property
    def case(self) -> Case:
        return self.lesson.cases[self.case_number]

    @cached_property
    def runs(self) -> list[StoredRun]:
        return self.host.store.require(*(each.id for each in self.lesson.shown(self.case_number)))

    @property
    def run_names(self) -> tuple[str, ...]:
        return tuple(self.case.lanes)

    @cached_property
    def _saved(self) -> list[SavedRun]:
        return [run.saved() for run in self.runs]

    def _place(self) -> Set:
        return self.case.home.state.put(cursor=self.ui.cursor, stage=self.ui.stage)

    def opener(self) -> list[Action]:
        """The actions that show this case in its own tab, as it stands."""
        home = self.case.home
        moved = [set_recipe(chain=self.ui.chain)] if self.case.logits else []
        opened = home.open(self.host, self._saved, self.run_names)
        return [*opened, *home.from_elsewhere(self._place(), *self._studies), *moved]

    @cached_property
    def _studies(self) -> list[Set]:
        """The changes that give the case's own tab the results that were recorded for it."""
        offered = self.case.home.exhibits().studies
        return [
            offered[name].show(self._of_the_runs, json.loads(path.read_bytes()))
            for name, path in self.lesson.studies(self.case_number).items()
        ]

    @cached_property
    def borrowed(self) -> Scene:
        """What the case's own tab would draw from, after `opener`."""
        scene = self._of_the_runs
        return replace(scene, ui=applied(scene.ui, self._studies)) if self._studies else scene

    @cached_property
    def _of_the_runs(self) -> Scene:
        home, recipe = self.case.home, self.run.trace.recipe.model_dump(mode="json")
        changes = [*home.show(self._saved, self.run_names), self._place()]
        if "node" in home.state.model_fields:
            changes.append(Set({home.state.at("node"): self.ui.node}))
        if self.case.logits:
            recipe["chain"] = self.ui.chain
        ui = applied(home.opening(self.host), changes)
        chain = LearnState.at("chain")
        return home.scene(
            self.host, home, recipe, ui, self.widths, self.dark, self.ahead, chain, self.offline
        )

    @property
    def is_stepped(self) -> bool:
        """Whether the case shows a text, whose tokens can be walked."""
        if self.at_the_board:
            return False
        return bool({*self.case.panels} & {*self.case.home.exhibits().texts})

    @property
    def count(self) -> int:
        return self.borrowed.count if self.is_stepped else 0

    def request(self) -> Recipe:
        return self.run.trace.recipe.replace(chain=self.borrowed.recipe["chain"])

    def basis(self) -> bytes | None:
        return self.borrowed.basis()

    def facts(self) -> Facts:
        theirs = self.borrowed.facts()
        return Facts(
            count=self.count,
            group=theirs.group,
            caption=theirs.caption,
            marked=theirs.marked,
            before_job=() if self.offline else tuple(each.as_json() for each in self.opener()),
            own_jobs=tuple(self.feature.jobs),
            reach=theirs.reach if self.is_stepped else 0,
        )

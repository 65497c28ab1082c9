"""The shape of the browser's state. "ui" and "facts" stand for those of the tab on show."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from pydantic import Field, TypeAdapter

from engine.extend import Frozen
from playground.ui.actions import Action, Set
from playground.ui.paths import Path
from playground.ui.settings import Settings


class FeatureState(Frozen):
    """What the browser holds for one tab. A field that the visitor types in is `Any`.

    That lets the page draw a half-typed value, and the recipe says what is wrong with it.
    """

    # The fields that only say where the visitor is looking. Undo passes over them, and a link
    # carries them.
    looking: ClassVar[tuple[str, ...]] = ("cursor", "stage")
    # The fields that no step panel reads, so that steps drawn ahead outlive a change to them.
    aside: ClassVar[tuple[str, ...]] = ()
    # For a field that is an object, the values of keys that an earlier release did not save.
    defaults: ClassVar[dict[str, dict[str, Any]]] = {}

    cursor: int = Field(0, ge=0)
    stage: int = Field(-1, ge=-1)  # the selected sampler

    @classmethod
    def at(cls, name: str) -> Path:
        return Path("ui", cls) / name

    @classmethod
    def put(cls, **values: Any) -> Set:
        """The action that sets these fields, once each value is known to fit."""
        return Set({(path := cls.at(n)): _checked(path.kind, v) for n, v in values.items()})

    @classmethod
    def roles(cls) -> dict[str, Any]:
        return {"looking": cls.looking, "aside": cls.aside, "defaults": cls.defaults}

    @property
    def run_ids(self) -> tuple[str, ...]:
        """The runs on show."""
        return ()

    def recipe_fields(self) -> dict[str, Any]:
        """The fields of the recipe that this tab sets, beside the shared ones."""
        return {}


S = TypeVar("S", bound=FeatureState)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _checked(kind: Any, value: Any) -> Any:
    return _adapter(kind).dump_python(_adapter(kind).validate_python(value), mode="json")


class Facts(Frozen):
    """What the server tells the bindings, beside the panels."""

    runs: tuple[str, ...] = ()  # the ids of those on show
    count: int = 1  # of the cursor's positions
    group: int | None = None  # the group of tokens that the cursor is in, such as a round
    change: int | None = None  # the first token that the page's settings would write differently
    marked: dict[str, bool] | None = None  # the cursors whose tokens get a mark; None leaves them
    caption: tuple[str, ...] = ()  # for an exported figure
    before_job: tuple[Any, ...] = ()  # actions that lead to the tab that can run a job
    own_jobs: tuple[str, ...] = ()  # those that need none of `before_job`
    reach: int = 0  # how many steps on each side of the cursor are worth drawing ahead
    needs_logits: bool = False  # one pass would bring them back
    needs: str = ""  # names any side runs that are wanted too, so that each is asked for once


class JobStatus(Frozen):
    name: str = ""
    message: str = ""
    stoppable: bool = False


class PageState(Frozen):
    """The work is `tab`, `recipe`, each tab's own state and `kept`. A reload keeps little else."""

    tab: str
    recipe: Settings
    ui: FeatureState
    kept: dict[str, Any]  # the runs and files that the work names, by id
    facts: Facts
    job: JobStatus
    options: bool
    unfolded: bool  # whether the tokenised prompt is on show
    playing: bool
    presenting: bool  # whether everything is enlarged, for a projector
    pasting: bool  # whether the card for another engine's request is open
    exporting: bool  # and the one that writes a request
    copied: str  # the name of what was just copied, if anything
    undo: str  # what each would take back, if anything
    redo: str
    missing: bool  # whether the server lacks the run on show
    missing_text: str


PAGE = Path("", PageState)
TAB, RECIPE, FACTS, JOB = (PAGE / name for name in ("tab", "recipe", "facts", "job"))
KEPT = PAGE / "kept"
CHAIN, CURSOR, STAGE = RECIPE / "chain", FeatureState.at("cursor"), FeatureState.at("stage")
EXCHANGE, PASTING, EXPORTING = RECIPE / "exchange", PAGE / "pasting", PAGE / "exporting"


def set_recipe(**values: Any) -> Set:
    return Set({RECIPE / name: value for name, value in values.items()})


def set_prompt(prompt: str, chat: bool = True) -> Set:
    """A prompt by itself, in the place of any conversation."""
    return set_recipe(prompt=prompt, chat=chat, messages=[], prefill=None, heal=False)


def applied(ui: S, actions: Iterable[Action]) -> S:
    """`ui` after those of `actions` that set its fields, as the browser would leave it."""
    fields = ui.model_dump(mode="json")
    changes = [pair for each in actions if isinstance(each, Set) for pair in each.values.items()]
    for path, value in changes:
        first, *way = path.text.split(".")
        if first == "ui":
            functools.reduce(operator.getitem, way[:-1], fields)[way[-1]] = value
    return ui.model_validate(fields)


def go_to(position: int) -> Set:
    return Set({CURSOR: position})

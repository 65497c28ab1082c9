"""What a feature is: one tab, with its state, its panels, its jobs and the runs it can show."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from markupsafe import Markup

from engine import Engine, Recipe, Trace
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.pasted import PastedRequest
from playground.features.base.scene import Host, Scene
from playground.runs.recordings import Recording
from playground.runs.run import SavedRun
from playground.runs.task import Task
from playground.ui.actions import Action, Push, Set
from playground.ui.paths import Path
from playground.ui.settings import PROMPT_FIELDS, typed_fields
from playground.ui.state import TAB, FeatureState, set_recipe

Work = Callable[[Task, Any], object]  # the second argument is the feature's own kind of scene


class Uploaded(NamedTuple):
    """What a feature makes of a file: changes to its state, and texts for the browser to keep."""

    changes: Set
    kept: Mapping[str, str]  # by ids, which the state must name


class Feature(ABC):
    """A subclass that has a `name` registers itself."""

    registry: ClassVar[dict[str, "Feature"]] = {}

    name: ClassVar[str]  # links hold it, so it never changes
    title: ClassVar[str]
    order: ClassVar[int]  # among the tabs; the page opens on the first
    state: ClassVar[type[FeatureState]]
    scene: ClassVar[type[Scene]]
    panels: ClassVar[Mapping[str, Panel]]
    jobs: ClassVar[Mapping[str, Work]] = {}
    # For each `Upload` action, what reads its file from the file's name and bytes.
    uploads: ClassVar[Mapping[str, Callable[[str, bytes], Uploaded]]] = {}
    examples: ClassVar[Sequence[Recording]] = ()
    # Of the features that can show a run, the one with the highest number opens it.
    specificity: ClassVar[int] = 0
    # The strategies that need this feature's own pictures, so that no other offers them.
    strategies: ClassVar[tuple[str, ...]] = ()
    has_prompt: ClassVar[bool] = True
    verb: ClassVar[str] = "Generate"  # on the button that starts its job "generate"
    can_step: ClassVar[bool] = True  # whether to offer its job "step", if it has one
    keeps_branches: ClassVar[bool] = False  # whether showing a run leaves the earlier ones in reach
    first_cursor: ClassVar[int] = 0  # at which a run opens

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Feature.registry[cls.name] = cls()

    @abstractmethod
    def opening(self, host: Host) -> FeatureState:
        """Its state when the page first opens."""

    @abstractmethod
    def layout(self, host: Host) -> Markup: ...

    @abstractmethod
    def picture(self, live: bool) -> Markup:
        """Its main picture with the step buttons, for an embed, a saved page or a notebook.

        `live` says whether there is a server, so that other controls can work.
        """

    def exhibits(self) -> Exhibits:
        return Exhibits()

    def invitation(self) -> Markup | None:
        """What it shows beside the tabs."""
        return None

    def offer(self, recipe: Mapping[str, Any]) -> Markup | None:
        """What it shows in other tabs, to take over their settings."""
        return None

    def offer_text(self, trace: Trace) -> Markup | None:
        """What it shows under a text in another tab, to take that text over."""
        return None

    def offer_pasted(self, pasted: PastedRequest) -> Markup | None:
        """Its buttons for a request that was pasted in the header."""
        return None

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return False

    def show(self, runs: Sequence[SavedRun], names: Sequence[str] = ()) -> list[Action]:
        """The changes to its own state that show `runs`, which it `can_show`."""
        raise NotImplementedError

    def adopt(self, recipe: Recipe) -> Set:
        """The changes that give its controls `recipe`'s settings."""
        return Set({})

    def companion(self, recipe: Recipe) -> Recipe | None:
        """A second run that it draws `recipe`'s against."""
        return None

    def portable(self, ui: FeatureState) -> bool:
        """Whether its state names no run of a visitor's, so that a link can carry it as it is."""
        return False

    def recordings(self) -> list[Recording]:
        return [each for example in self.examples for each in self.with_companion(example)]

    def record_studies(self, engine: Engine) -> None:  # noqa: B027 - most have none
        """Measure again whatever its example shows beside its run."""

    def with_companion(self, recording: Recording) -> list[Recording]:
        if (other := self.companion(recording.recipe)) is None:
            return [recording]
        second = Recording(recording.folder, f"{recording.id}-{other.strategy.type}", other)
        return [replace(recording, companion=second.id), second]

    def orders(self, run: SavedRun) -> list[SavedRun]:
        """`run`, and its companion if it needs one."""
        if (recipe := self.companion(run.recipe)) is None:
            return [run]
        second = SavedRun(recipe=recipe, steps=run.steps)
        return [run.model_copy(update={"companion": second.id}), second]

    def from_elsewhere(self, *actions: Action) -> list[Action]:
        """`actions` on this tab's state, in a form that works while another tab is on show."""

        def anchored(path: Path) -> Path:
            first, _, rest = path.text.partition(".")
            return Path(f"tabs.{self.name}.{rest}", path.kind) if first == "ui" else path

        def moved(action: Action) -> Action:
            if isinstance(action, Set):
                return Set({anchored(path): value for path, value in action.values.items()})
            if isinstance(action, Push):
                select = action.select and anchored(action.select)
                return Push(anchored(action.path), action.item, select)
            return action

        return [moved(action) for action in actions]

    def switch_to(self, *actions: Action) -> list[Action]:
        return [*self.from_elsewhere(*actions), Set({TAB: self.name})]

    def open(self, host: Host, runs: Sequence[SavedRun], names: Sequence[str] = ()) -> list[Action]:
        """Go to this tab, and show `runs` with their prompt and settings."""
        first = runs[0]
        by_step = first.stepped and not first.steps  # then Step set its length, not the visitor
        settings = shared_settings(host, first.recipe, *(["max_tokens"] if by_step else []))
        return self.switch_to(settings, *self.show(runs, names))


def shared_settings(host: Host, recipe: Recipe, *but: str) -> Set:
    """The header's settings, as `recipe` has them. A model that is not offered is left out."""
    left_out = {"chain", *but, *(() if recipe.model in host.models else ["model"])}
    if not recipe.has_prompt:
        left_out |= {*PROMPT_FIELDS, "prefill"}
    if recipe.thinking is None and host.switches_thinking(recipe.model) is False:
        left_out.add("thinking")  # it makes no difference here, and may for the next model
    typed = typed_fields(recipe)
    return set_recipe(**{name: value for name, value in typed.items() if name not in left_out})

"""What a tab is, and the jobs that every tab with a run offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from markupsafe import Markup
from pydantic import Field, ValidationError

from engine import DecodingError, Engine, Recipe, problems
from engine.extend import Frozen
from engine.vocabulary import Vocabulary
from playground.components import controls
from playground.markup import Action, job
from playground.protocol import State, View, ViewRequest
from playground.runs import Runs, StoredRun, same_settings
from playground.tasks import RunRequest, Task

_CONTEXT = ("model", "prompt", "chat", "system")  # the fields that decide the first logits


class TabState(Frozen):
    run: str | None = None
    branches: tuple[str, ...] = Field((), max_length=200)
    cursor: int = Field(0, ge=0)


class Tab(ABC):
    name: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, engine: Engine, runs: Runs, models: Sequence[str]) -> None:
        self.engine, self.runs, self.models = engine, runs, models

    @abstractmethod
    def opening(self) -> dict[str, Any]:
        """The tab's own state when the page opens."""

    @abstractmethod
    def layout(self) -> Markup: ...

    @abstractmethod
    def fill(self, view: View, request: ViewRequest) -> None:
        """Draw the panels. No model is called."""

    @abstractmethod
    def own_fields(self, state: State) -> dict[str, Any]:
        """The recipe's fields that this tab sets, beside the shared ones."""

    def recipe(self, state: State, **changes: Any) -> Recipe:
        return Recipe.model_validate({**state.recipe, **self.own_fields(state), **changes})

    def adopt(self, run: StoredRun) -> dict[str, Any] | None:
        """The changes to this tab's state that show `run`, if it can show it."""
        return None

    def on_show(self, state: State) -> list[StoredRun]:
        return [self.shown(state)]

    def showing(self, runs: Sequence[StoredRun], own: Mapping[str, object]) -> Action | None:
        """The action that shows `runs` in this tab, with `own` state, if it can show them."""
        if len(runs) != 1 or (adopted := self.adopt(run := runs[0])) is None:
            return None
        changes = {"run": run.id, "cursor": 0, **adopted, **own}
        values = {f"tabs.{self.name}.{key}": value for key, value in changes.items()}
        chain = run.trace.recipe.model_dump(mode="json")["chain"]
        return {
            "set": {**values, "recipe.chain": chain, "tab": self.name},
            "push": [f"tabs.{self.name}.branches", run.id],
        }

    def opened(self, runs: Sequence[StoredRun], own: Mapping[str, object]) -> Action | None:
        """`showing`, with the prompt and the other shared settings of the first run."""
        if (action := self.showing(runs, own)) is not None:
            recipe = runs[0].trace.recipe
            left_out = {"prefix", "constraint", "strategy", "chain"}
            left_out |= set() if recipe.model in self.models else {"model"}
            shared = recipe.model_dump(mode="json", exclude=left_out)
            action["set"].update({f"recipe.{name}": value for name, value in shared.items()})
        return action

    def portable(self, ui: Mapping[str, Any]) -> dict[str, Any] | None:
        """`ui`, checked, if it names no run of this server: a link can then carry it as it is."""
        return None

    def branches(self, state: State) -> list[StoredRun]:
        return [run for id in state.ui.get("branches", ()) if (run := self.runs.get(id))]

    def rerun_button(self, view: View, state: State, run: StoredRun) -> Markup | None:
        """For a tab in which a changed setting needs a new run."""
        was, tried = run.trace.recipe, {name: state.recipe.get(name) for name in ("chain", "seed")}
        try:
            now = was.replace(**tried, **self.own_fields(state))
        except ValidationError as error:
            view.problems += problems(error)
            return None
        same = same_settings(was, now) and was.constraint == now.constraint
        return (
            None if same else controls.button("Run the new settings", job("generate"), cls="redraw")
        )

    def shown(self, state: State) -> StoredRun:
        if (run := self.runs.get(str(state.ui.get("run")))) is None:
            raise DecodingError("The server no longer holds this run. Generate makes it again.")
        return run

    def vocabulary(self, run: StoredRun) -> Vocabulary | None:
        card = self.engine.registry.loaded_spec(run.trace.recipe.model)
        return card.vocabulary if card else None

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        """The work on the model that this tab offers, by name."""
        return {
            "generate": lambda task: task.make(RunRequest(self.recipe(task.request))),
            "step": lambda task: task.make(self.step(task.request)),
            "more": self._more,
            "rebuild": self._rebuild,
            "force": self._fork,
            "redraw": self._fork,
        }

    def _more(self, task: Task) -> None:
        request, run = task.request, self.shown(task.request)
        task.make(self.onward(request, run, self.recipe(request, **context(run)).max_tokens))

    def _rebuild(self, task: Task) -> None:
        task.rebuild(self.shown(task.request), int(task.request.ui.get("cursor", 0)))

    def _fork(self, task: Task) -> None:
        """Keep the text up to a position, and go on from there: with a given token, or a draw."""
        request, run = task.request, self.shown(task.request)
        kept, forces = run.trace.tokens[: request.position], request.name == "force"
        recipe = self.recipe(request, **context(run), prefix=kept + [request.token] * forces)
        length = max(recipe.max_tokens, len(run.trace.choices))
        task.make(RunRequest(recipe.replace(max_tokens=length), len(kept), run, forces=forces))

    def work(self, task: Task) -> None:
        if (work := self.jobs().get(task.request.name)) is None:
            raise DecodingError("There is no such job.")
        work(task)

    def step(self, state: State) -> RunRequest:
        """One more token; or the first, when the run has ended or the prompt is another."""
        recipe, run = self.recipe(state), self.runs.get(str(state.ui.get("run")))
        if (
            run is None
            or run.trace.finish == "stop"
            or is_outdated(run, state)
            or recipe.constraint != run.trace.recipe.constraint
        ):
            return RunRequest(recipe.replace(max_tokens=1), stepped=True)
        return replace(self.onward(state, run, 1), stepped=True)

    def onward(self, state: State, run: StoredRun, count: int) -> RunRequest:
        tokens = run.trace.tokens
        recipe = self.recipe(state, **context(run), prefix=tokens, max_tokens=len(tokens) + count)
        return RunRequest(recipe, len(tokens), run, extends=same_settings(run.trace.recipe, recipe))


def context(run: StoredRun) -> dict[str, Any]:
    """What a run that goes on from this one must keep."""
    return {name: getattr(run.trace.recipe, name) for name in (*_CONTEXT, "constraint")}


def is_outdated(run: StoredRun, state: State) -> bool:
    """Whether the page now holds another prompt or model than the run had."""
    was = run.trace.recipe
    return any(
        (state.recipe.get(name) or None) != (getattr(was, name) or None) for name in _CONTEXT
    )

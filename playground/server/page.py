"""The page's calls, as plain functions from JSON to JSON. Only `job` ever runs a model."""

import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from engine import DEFAULT_MODEL, DecodingError, Engine
from engine.errors import look_up
from playground.features.base import gallery, registry
from playground.features.base.drawing import Drawing, explain
from playground.features.base.header_panels import HEADER_PANELS, cards
from playground.features.base.panel import Panel
from playground.features.base.scene import Host, Scene
from playground.runs.restore import restore
from playground.runs.run import SavedRun
from playground.runs.store import RunMissing, RunStore
from playground.runs.task import Task
from playground.server.jobs import Caller, Jobs
from playground.server.protocol import (
    ExportRequest,
    JobRequest,
    State,
    StepsRequest,
    UploadRequest,
    ViewRequest,
)
from playground.sharing import incoming, outgoing
from playground.ui import glossary, header, presets
from playground.ui.markup import join, tag
from playground.ui.settings import Exchange, recipe_fields, typed_fields

Json = dict[str, Any]
_AHEAD_SECONDS = 0.02  # that one request may spend on drawing steps ahead


class Page:
    def __init__(self, engine: Engine, models: Sequence[str], draft: str | None = None) -> None:
        draft = draft or (DEFAULT_MODEL if DEFAULT_MODEL in models else models[0])
        self.engine, self.store = engine, RunStore()
        self.host = Host(engine, self.store, tuple(models), draft)
        self.jobs = Jobs(engine, self.store)
        for feature in registry.features():
            for recording in feature.recordings():
                self.store.add_recorded(recording)
        for example in gallery.examples():
            example.pin(self.store)

    def boot(self) -> Json:
        """What the browser starts from."""
        host, features = self.host, registry.features()
        recipe = presets.STORY.replace(model=host.models[0], thinking=False)
        top = header.layout(
            host.models,
            features,
            [feature.invitation() for feature in features],
            cards(),
            {example.title: example.actions(host) for example in gallery.examples()},
        )
        bodies = [
            tag(
                "section",
                f.layout(host),
                cls="tab",
                role="tabpanel",
                data_tab=f.name,
                aria_label=f.title,
            )
            for f in features
        ]
        return {
            "layout": str(join(top, bodies, glossary.layout())),
            "embedded": str(outgoing.embedded_layout(features)),
            "features": {feature.name: feature.state.roles() for feature in features},
            "work": {
                "tab": features[0].name,
                "recipe": {**typed_fields(recipe), "exchange": Exchange().model_dump()},
                "tabs": {f.name: f.opening(host).model_dump(mode="json") for f in features},
            },
        }

    def scene(self, state: State) -> Scene:
        feature = registry.named(state.tab)
        fields, ui = recipe_fields(state.recipe), feature.state(**state.ui)
        scene = feature.scene(self.host, feature, fields, ui, typed=state.recipe)
        if isinstance(state, ViewRequest):
            return replace(scene, widths=state.widths, dark=state.dark)
        return scene

    def scene_of(self, payload: Any) -> Scene:
        return self.scene(State.model_validate(payload))

    def view(self, payload: Any) -> Json:
        """The panels that have changed."""

        def work() -> Json:
            request = ViewRequest.model_validate(payload)
            drawing = Drawing(scene := self.scene(request))
            kinds = ["rest"] if request.at_rest else ["change", "step"]
            drawing.draw(_wanted(scene, request, kinds), request.shown or {})
            if request.at_rest:
                drawing.add_slow_facts()
            else:
                drawing.add_facts()
                drawing.problems[:0] = drawing.attempt(scene.problems) or []
            runs = [run for id in scene.ui.run_ids if (run := self.store.get(id))]
            return {
                "panels": drawing.panels,
                "facts": drawing.facts,
                "problems": list(dict.fromkeys(drawing.problems)),
                "missing": drawing.missing,
                "growing": not all(run.trace.finish for run in runs),
            }

        return self._answer(work, payload)

    def steps(self, payload: Any) -> Json:
        """The step panels at as many of some other cursors as a short while allows."""

        def work() -> Json:
            request = StepsRequest.model_validate(payload)
            if self.jobs.is_crowded:  # most are never looked at, and the model needs the cores
                return {"steps": {}}
            scene, found, due = self.scene(request), {}, time.monotonic() + _AHEAD_SECONDS
            panels = _wanted(scene, request, ["step"])
            for cursor in request.cursors:
                ui = scene.ui.model_copy(update={"cursor": max(0, cursor)})
                drawing = Drawing(replace(scene, ui=ui, ahead=True))
                drawing.draw(panels, {})
                drawing.add_facts()
                if drawing.missing or drawing.problems:
                    break
                found[str(cursor)] = {"panels": drawing.panels, "facts": drawing.facts}
                if time.monotonic() > due:
                    break
            return {"steps": found}

        return self._answer(work, payload)

    def basis(self, payload: Any) -> bytes | None:
        """What the browser previews the sliders on. The view says what is wrong, if anything is."""
        with contextlib.suppress(DecodingError, ValidationError, RunMissing):
            return self.scene_of(payload).basis()
        return None

    def export(self, payload: Any) -> Json:
        def work() -> Json:
            request = ExportRequest.model_validate(payload)
            return outgoing.export(self.scene(request), request.kind)

        return self._answer(work, payload)

    def open_file(self, packed: bytes) -> Json:
        return self._answer(lambda: incoming.open_file(self.host, packed), "")

    def open_link(self, text: Any) -> Json:
        return self._answer(lambda: incoming.open_link(self.host, str(text)), "")

    def upload(self, payload: Any) -> Json:
        """The server keeps nothing of the file: the browser gets all that was read from it."""

        def work() -> Json:
            request = UploadRequest.model_validate(payload)
            feature = registry.named(request.tab)
            read = look_up(feature.uploads, request.name, "upload")
            changes, kept = read(request.file, request.data)
            return {"actions": [a.as_json() for a in feature.from_elsewhere(changes)], "kept": kept}

        return self._answer(work, payload)

    def job(self, payload: Any, caller: Caller | None = None) -> AsyncGenerator[Json, None]:
        """Reports on the job until it is done. Closing the generator stops it."""
        request, caller = JobRequest.model_validate(payload), caller or Caller()
        task = self.jobs.task(request.id, caller)
        task.position, task.token = request.position, request.token
        task.known = self.known([request.recipe, request.ui])
        model = str(request.recipe.get("model"))
        if request.name == "load":  # every page that opens asks for one, and it shares no pass
            return self.jobs.reports(task, lambda: task.load(model), None, caller)
        return self.jobs.reports(task, lambda: self._work(task, request), model, caller)

    def known(self, payload: Any) -> str:
        """The text that an error may repeat: the visitor's own, and the names of the models."""
        return " ".join([str(payload), *self.host.models])

    def _answer(self, work: Callable[[], Json], payload: Any) -> Json:
        try:
            return work()
        except Exception as error:
            return {"problems": explain(error, self.known(payload))}

    def _work(self, task: Task, request: JobRequest) -> None:
        task.saved, scene = _saved_runs(request.saved), self.scene(request)
        task.kept = request.saved
        if request.name == "restore":
            return restore(task, scene.ui.run_ids)
        # "rerun" is Generate under another name, so that its progress shows by its own button.
        name = "generate" if request.name == "rerun" else request.name
        if (work := scene.feature.jobs.get(name)) is None:
            raise DecodingError("This tab has no such job.")
        try:
            work(task, scene)
        except RunMissing:
            restore(task, scene.ui.run_ids)
            work(task, self.scene(request))
        return None


def _wanted(scene: Scene, request: ViewRequest, kinds: Sequence[str]) -> dict[str, Panel]:
    every = {**HEADER_PANELS, **scene.feature.panels}
    on_page = every if request.shown is None else request.shown
    return {name: p for name, p in every.items() if p.when in kinds and name in on_page}


def _saved_runs(kept: Mapping[str, Any]) -> dict[str, SavedRun]:
    """One that cannot run here, such as a plug-in's, must not stand in the way of the others."""
    found = {}
    for id, given in kept.items():
        with contextlib.suppress(ValidationError):
            found[id] = SavedRun.model_validate(given)
    return found

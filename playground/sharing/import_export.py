"""Between the tabs and the outside: what is on show goes out, and what comes in finds its tab."""

import base64
import binascii
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from markupsafe import Markup

from engine import LIMITS, DecodingError
from playground.components import controls
from playground.markup import Action, join, tag
from playground.protocol import State
from playground.runs import Runs, StoredRun, same_settings
from playground.sharing import exports
from playground.sharing.links import Link
from playground.tabs.base import Tab
from playground.tasks import Task

_FILES = {
    "trace": ("trace.json", exports.traces_json),
    "csv": ("steps.csv", exports.steps_csv),
    "python": ("recipe.py", exports.snippet),
}


class ExportRequest(State):
    kind: Literal["link", "trace", "csv", "python"]


def layout() -> Markup:
    names = {
        "trace": "Save the trace",
        "csv": "The steps, as CSV",
        "python": "The recipe, as Python",
    }
    entries: dict[str, Action] = {
        **{name: {"export": kind} for kind, name in names.items()},
        "Open a trace…": {"open": True},
    }
    copy = [tag("span", "Copy link", data_hide="copied"), tag("span", "Copied", data_show="copied")]
    return join(
        controls.button(copy, {"export": "link"}),
        controls.menu(
            "Export ▾", {"Each figure has its own SVG and PNG": entries}, cls="examples export"
        ),
        tag(
            "input",
            type="file",
            accept=".json,application/json",
            hidden=True,
            data_limit=LIMITS.file_bytes,
        ),
    )


class ImportExport:
    def __init__(self, runs: Runs, tabs: Mapping[str, Tab]) -> None:
        self.runs, self.tabs = runs, tabs

    def export(self, request: ExportRequest, tab: Tab) -> dict[str, str]:
        if request.kind == "link" and (state := tab.portable(request.ui)) is not None:
            return {"link": Link(tab=tab.name, state=state).encoded()}
        runs = tab.on_show(request)
        traces = [run.trace for run in runs]
        if not all(trace.finish for trace in traces):
            raise DecodingError("The run is still going. Wait for it, or press Stop.")
        if request.kind != "link":
            name, write = _FILES[request.kind]
            return {"name": name, "text": write(traces)}
        stopped = [len(trace.steps) for trace in traces if trace.finish == "cancelled"]
        ran = traces[0].recipe
        tried = ran.replace(**{name: request.recipe.get(name) for name in ("chain", "seed")})
        link = Link(
            tried=None if tab.name == "compare" or same_settings(ran, tried) else tried,
            tab=tab.name,
            recipes=[trace.recipe for trace in traces],
            cursor=request.ui.get("cursor", 0),
            steps=max(stopped, default=None),
            forced=sorted(runs[0].given),
            names=request.ui.get("names", ()),
        )
        return {"link": link.encoded()}

    def open_file(self, encoded: str) -> Action:
        try:
            traces = exports.read_traces(base64.b64decode(encoded))
        except binascii.Error:
            raise DecodingError("The file did not arrive whole. Try again.") from None
        runs = [
            StoredRun(id := self.runs.new_id(), trace, self.runs.logits_of(id), recorded=True)
            for trace in traces
        ]
        for run in runs:
            self.runs.put(run)
        own = self._showing(runs, ("beam", "speculate", "constrain", "sample", "compare"))
        # Every other tab that can show them gets them too; one that takes a single run, the first.
        others = [
            next(
                filter(None, (tab.showing(part, {}) for part in (runs, *([r] for r in runs)))), None
            )
            for tab in self.tabs.values()
        ]
        return {**own, "first": list(filter(None, others))}

    def open_link(self, task: Task) -> None:
        link = Link.decoded(task.request.text)
        if not link.recipes:
            tab = self.tabs.get(link.tab)
            if tab is None or (state := tab.portable(link.state)) is None:
                raise DecodingError("No tab of this version can show that.")
            task.action = {"set": {f"tabs.{tab.name}": state, "tab": tab.name}}
            return
        recipes = {self.runs.new_id(): recipe for recipe in link.recipes}
        ids, beside = list(recipes), {}
        if link.tab == "beam":
            beside[ids[0]] = self.runs.new_id()
            recipes[beside[ids[0]]] = link.recipes[0].replace(strategy={"type": "greedy"})
        task.make_together(recipes, {}, link.steps, beside)
        runs = [
            replace(run, given=frozenset(link.forced)) for id in ids if (run := self.runs.get(id))
        ]
        if len(runs) == len(ids):
            self.runs.put(runs[0])
            task.action = self._showing(
                runs, [link.tab], {"cursor": link.cursor, "names": link.names}
            )
            if link.tried:
                own = link.tried.model_dump(mode="json", include={"chain", "seed"})
                task.action["set"].update({f"recipe.{name}": value for name, value in own.items()})

    def _showing(
        self,
        runs: Sequence[StoredRun],
        names: Sequence[str],
        own: Mapping[str, object] | None = None,
    ) -> Action:
        """The action that shows `runs`, with their prompt, in the first of these tabs that can."""
        for tab in (self.tabs[name] for name in names if name in self.tabs):
            if (action := tab.opened(runs, own or {})) is not None:
                return action
        raise DecodingError("No tab of this version can show that.")

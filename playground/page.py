"""The Gradio app: one component that holds the page, and the calls behind it.

`view` redraws from stored runs and never calls a model, so it skips the queue. `job` is queued
and streams its progress. `stop` ends a job. `export` and `open_file` pass files out and in.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr
import plotly
from pydantic import ValidationError
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from engine import DEFAULT_MODEL, LIMITS, DecodingError, Engine, Recipe
from engine.assets import ASSETS
from playground import examples
from playground.components import header, lanes
from playground.jobs import Jobs, explain
from playground.markup import join, tag
from playground.palette import DARK, LIGHT
from playground.protocol import JobRequest, State, View, ViewRequest
from playground.runs import Runs
from playground.sharing import import_export
from playground.tabs.base import Tab
from playground.tabs.beam import BeamTab
from playground.tabs.compare import CompareTab
from playground.tabs.constrain import ConstrainTab
from playground.tabs.learn import LearnTab
from playground.tabs.sample import SampleTab
from playground.tabs.speculate import SpeculateTab
from playground.tasks import Task

_PLOTLY = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
_OPENING = 64  # pages that wait for a model to load, beside the jobs in the queue
# Gradio finds the custom event by its quoted name in this text.
_ON_LOAD = """
import(new URL(props.script, document.baseURI)).then((page) =>
  page.start({ element, props, server, watch, submit: (request) => trigger('job', request) }));
"""


def _url(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"


class Page:
    def __init__(self, engine: Engine, models: Sequence[str], draft: str | None = None) -> None:
        self.engine, self.models, self.runs = engine, tuple(models), Runs()
        self.jobs = Jobs(engine, self.runs)
        for name in examples.RECORDINGS:
            self.runs.add_recorded(name, *examples.load(name))
        draft = draft or (DEFAULT_MODEL if DEFAULT_MODEL in models else models[0])
        shared = (engine, self.runs, self.models)
        sample, beam, constrain = SampleTab(*shared), BeamTab(*shared), ConstrainTab(*shared)
        speculate = SpeculateTab(*shared, draft)
        tabs: list[Tab] = [
            sample,
            CompareTab(*shared, [beam, speculate, constrain, sample]),
            beam,
            constrain,
            speculate,
        ]
        tabs.append(LearnTab(*shared, tabs))
        self.tabs: dict[str, Tab] = {tab.name: tab for tab in tabs}
        self.import_export = import_export.ImportExport(self.runs, self.tabs)

    def _tab(self, state: State) -> Tab:
        if state.tab not in self.tabs:
            raise DecodingError("There is no such tab.")
        return self.tabs[state.tab]

    def view(self, payload: Any) -> dict[str, Any]:
        view, shown = View(), {}
        try:
            request = ViewRequest.model_validate(payload)
            shown = request.shown
            if not request.slow:
                header.fill(view, request, self.engine, self.runs.get(request.ui.get("run")))
            self._tab(request).fill(view, request)
            if request.slow and request.tab not in ("compare", "learn"):
                view.panels["send"] = lanes.sender(
                    {**request.recipe, **self._tab(request).own_fields(request)}
                )
        except Exception as error:  # what was drawn so far still goes out
            view.problems += explain(error)
        return view.reply(shown, explain)

    def export(self, payload: Any) -> dict[str, Any]:
        try:
            request = import_export.ExportRequest.model_validate(payload)
            return self.import_export.export(request, self._tab(request))
        except Exception as error:
            return {"problems": explain(error)}

    def open_file(self, encoded: Any) -> dict[str, Any]:
        try:
            return {"action": self.import_export.open_file(str(encoded))}
        except Exception as error:
            return {"problems": explain(error)}

    def job(self, payload: Any) -> Iterator[dict[str, Any]]:
        yield from self.jobs.run(JobRequest.model_validate(payload), self._work)

    def _work(self, task: Task) -> None:
        request = task.request
        if request.name == "load":
            task.load(str(request.recipe.get("model")))
        elif request.name == "link":
            self.import_export.open_link(task)
        else:
            self._tab(request).work(task)

    def state(self) -> dict[str, Any]:
        """What the browser starts from."""
        recipe = examples.RECORDINGS["sample"][0].replace(model=self.models[0])
        shared = recipe.model_dump(mode="json", exclude={"prefix", "constraint", "strategy"})
        tabs = {name: tab.opening() for name, tab in self.tabs.items()}
        return {"tab": next(iter(tabs)), "recipe": shared, "tabs": tabs}

    def layout(self) -> str:
        bodies = [
            tag(
                "section",
                tab.layout(),
                cls="tab",
                role="tabpanel",
                data_tab=name,
                aria_label=tab.title,
            )
            for name, tab in self.tabs.items()
        ]
        titles = {name: tab.title for name, tab in self.tabs.items()}
        return str(join(header.layout(self.models, titles, import_export.layout()), bodies))

    def blocks(self) -> gr.Blocks:
        # Gradio marks server functions with an attribute, which a bound method cannot take.
        def view(payload: Any) -> dict[str, Any]:
            return self.view(payload)

        def export(payload: Any) -> dict[str, Any]:
            return self.export(payload)

        def open_file(encoded: Any) -> dict[str, Any]:
            return self.open_file(encoded)

        async def run(recipe: dict[str, Any]) -> str:
            """Run a recipe, and return its trace as JSON text."""
            traces: list[str] = []

            def work(task: Task) -> None:
                # As text, because gradio_client takes any object with a "path" for a file.
                traces.append(task.start(Recipe.model_validate(recipe)).finish().model_dump_json())

            named = {"model": recipe.get("model")} if isinstance(recipe, dict) else {}
            request = JobRequest(tab="", recipe=named, ui={}, id=self.runs.new_id(), name="run")
            async for report in self.jobs.reports(request, work):
                if said := [f"{at}: {text}" if at else text for at, text in report["problems"]]:
                    raise gr.Error(" ".join(said), print_exception=False)
            return traces[0]

        def stop(id: Any) -> bool:
            self.jobs.stop(str(id))
            return True

        async def job(event: gr.EventData) -> AsyncIterator[dict[str, Any]]:
            try:
                request = JobRequest.model_validate(event._data)
            except ValidationError as error:
                raise gr.Error(explain(error)[0].message, print_exception=False) from None
            async with aclosing(self.jobs.reports(request, self._work)) as reports:
                async for report in reports:
                    yield report

        at_once = LIMITS.running_jobs + LIMITS.waiting_jobs + _OPENING  # our own queue orders them
        blocks = gr.Blocks(title="Decoding Playground", fill_width=True, analytics_enabled=False)
        with blocks:
            page = gr.HTML(
                html_template='<div class="playground"></div>',
                js_on_load=_ON_LOAD,
                apply_default_css=False,
                server_functions=[view, stop, export, open_file],
                script=_url(ASSETS / "js" / "main.js"),
                plotly=_url(_PLOTLY),
                layout=self.layout(),
                opening=self.state(),
            )
            page.job(
                job,
                outputs=page,
                show_progress="hidden",
                trigger_mode="multiple",
                concurrency_limit=at_once,
                api_visibility="private",
            ).failure(None, js="() => window.dispatchEvent(new Event('playground-failed'))")
            gr.api(run, api_name="run", concurrency_limit=at_once)  # type: ignore[attr-defined]
        blocks.queue(max_size=_OPENING, api_open=False)
        return blocks

    def launch(self, **options: Any) -> gr.Blocks:
        gr.set_static_paths([ASSETS / "js", _PLOTLY])
        sheets = "".join(path.read_text("utf-8") for path in sorted((ASSETS / "css").glob("*.css")))
        blocks, largest = self.blocks(), LIMITS.file_bytes * 3 // 2  # a file, in base64
        blocks.launch(
            # In the head, because Gradio rewrites the selectors of the CSS that it is given.
            head=f"<style>body{{{LIGHT.css()}}}body.dark{{{DARK.css()}}}{sheets}</style>",
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            footer_links=[],
            run_history=False,
            ssr_mode=False,
            max_file_size=1,  # files come through `open_file`, so the upload route keeps nothing
            max_threads=2 * (LIMITS.running_jobs + LIMITS.waiting_jobs + _OPENING),
            app_kwargs={"middleware": [Middleware(RequestBodyLimitMiddleware, largest)]},
            **options,
        )
        return blocks

"""The Gradio app: one component that holds the page, its queued jobs, and the endpoints."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr
from pydantic import ValidationError
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from engine import LIMITS
from engine.assets import ASSETS
from playground.features.base.drawing import explain
from playground.server.api import Endpoints
from playground.server.callers import current_caller
from playground.server.page import Page
from playground.server.routes import PREFIX, routes
from playground.ui.charts import PLOTLY_SCRIPT
from playground.ui.markup import join, tag
from playground.ui.styles import style_sheet

_SCRIPTS = ASSETS / "js"
_SAVED = ("offline.js", "course.js")  # the scripts that only a page with no server needs
_OPENING = 256  # pages that wait for a model to load, beside the jobs in the queue
# Gradio finds the custom event by its quoted name in this text.
_ON_LOAD = """
import(new URL(props.script, document.baseURI)).then((page) =>
  page.start({ element, props, watch, submit: (request) => trigger('job', request) }));
"""


def _url(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"


def blocks(page: Page) -> gr.Blocks:
    async def job(event: gr.EventData) -> AsyncIterator[dict[str, Any]]:
        try:
            started = page.job(event._data, current_caller())
        except ValidationError as error:
            raise gr.Error(
                explain(error, str(event._data))[0].message, print_exception=False
            ) from None
        async with aclosing(started) as reports:
            async for report in reports:
                yield report

    at_once = LIMITS.running_jobs + LIMITS.waiting_jobs + _OPENING  # our own queue orders them
    app = gr.Blocks(title="Decoding Playground", fill_width=True, analytics_enabled=False)
    with app:
        component = gr.HTML(
            html_template='<div class="playground"></div>',
            js_on_load=_ON_LOAD,
            apply_default_css=False,
            script=_url(_SCRIPTS / "main.js"),
            plotly=_url(PLOTLY_SCRIPT),
            api=PREFIX,
            boot=page.boot(),
        )
        component.job(
            job,
            outputs=component,
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=at_once,
            api_visibility="private",
        ).failure(None, js="() => window.dispatchEvent(new Event('playground-failed'))")
        Endpoints(page).register(app, at_once)
    app.queue(max_size=_OPENING, api_open=False)
    # Or its two loops would wake 1,100 times a second, and take Python's lock from the model.
    app._queue.sleep_when_free, app._queue.progress_update_sleep_when_free = 0.01, 1.0
    return app


def serve(page: Page, **options: Any) -> gr.Blocks:
    gr.set_static_paths([_SCRIPTS, PLOTLY_SCRIPT])
    # All at once, or each level of imports would wait for a round trip of its own.
    modules = [path for path in sorted(_SCRIPTS.rglob("*.js")) if path.name not in _SAVED]
    preloads = join(tag("link", rel="modulepreload", href=_url(path)) for path in modules)
    limit = Middleware(RequestBodyLimitMiddleware, LIMITS.file_bytes)
    app = blocks(page)
    app.launch(
        # In the head, because Gradio rewrites the selectors of the CSS that it is given.
        head=f"<style>{style_sheet()}</style>{preloads}",
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        footer_links=["api"],
        run_history=False,
        ssr_mode=False,
        max_file_size=1,  # files come through a route of ours, so the upload route keeps nothing
        max_threads=2 * (LIMITS.running_jobs + LIMITS.waiting_jobs + _OPENING),
        app_kwargs={"middleware": [limit], "routes": routes(page)},
        **options,
    )
    return app

"""What is on show, as a link or a file."""

from collections.abc import Sequence
from typing import Any, Literal

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Recipe
from playground.features.base import registry
from playground.features.base.feature import Feature
from playground.features.base.scene import Scene
from playground.sharing import exports
from playground.sharing.lesson_file import lesson_file
from playground.sharing.links import Link
from playground.sharing.standalone import web_page
from playground.ui import header
from playground.ui.markup import join, problem, tag
from playground.ui.state import FACTS, TAB

Kind = Literal["link", "embed", "trace", "csv", "python", "page", "lesson"]
_FILES = {
    "trace": ("trace.json", exports.traces_json),
    "csv": ("steps.csv", exports.steps_csv),
    "python": ("recipe.py", exports.snippet),
}


def export(scene: Scene, kind: Kind) -> dict[str, Any]:
    feature, as_link = scene.feature, kind in ("link", "embed")
    if as_link and feature.portable(scene.ui):
        return {"link": Link(tab=feature.name, state=scene.ui.model_dump(mode="json")).encoded()}
    if not (runs := scene.runs):
        raise DecodingError("There is no run to export. Generate makes one.")
    if not all(run.trace.finish for run in runs):
        raise DecodingError("The run is still going. Wait for it, or press Stop.")
    if as_link:
        return {"link": _link(scene).encoded()}
    if kind in ("page", "lesson"):
        recipes = [run.trace.recipe for run in runs]
        home = feature if feature.can_show(recipes) else registry.home_of(recipes)
        if kind == "lesson":
            if any(run.saved().forced or run.saved().steps for run in runs):
                raise DecodingError(
                    "A lesson records a recipe from start to end, and this run was stepped, "
                    "stopped or steered by hand. Press Generate, and save that run."
                )
            text = lesson_file(home, recipes, scene.run_titles, scene.cursor)
            return {"name": "01-my-lesson.toml", "text": text}
        page = web_page(scene.host, home, runs, scene.run_names, scene.ui.cursor)
        return {"name": "run.html", "text": page}
    name, write = _FILES[kind]
    return {"name": name, "text": write([run.exported() for run in runs])}


def _link(scene: Scene) -> Link:
    saved, ui = [run.saved() for run in scene.runs], scene.ui
    return Link(
        tab=scene.feature.name,
        recipes=[run.recipe for run in saved],
        state=ui.model_dump(mode="json", include={*ui.looking} - {"cursor"}, exclude_defaults=True),
        cursor=ui.cursor,
        steps=max((run.steps for run in saved if run.steps), default=None),
        forced=saved[0].forced,
        stepped=saved[0].stepped,
        names=scene.run_names,
        tried=_page_settings(scene, saved[0].recipe),
    )


def _page_settings(scene: Scene, ran: Recipe) -> Recipe | None:
    """The run's prompt with the page's settings, where those are valid and not the run's."""
    shared = {name: scene.recipe.get(name) for name in ("chain", "seed", "max_tokens", "stop")}
    try:
        settings = ran.replace(**shared, **scene.ui.recipe_fields(), prefix=())
    except ValidationError:
        return None
    return None if settings == ran else settings


def embedded_layout(features: Sequence[Feature]) -> Markup:
    """The page for an embed link: one tab's picture, with its controls."""
    pictures = [
        tag("section", each.picture(live=True), cls="tab picture", data_tab=each.name)
        for each in features
    ]
    whole = tag("a", "Open in Decoding Playground ↗", target="_blank", rel="noopener", cls="whole")
    prompted = [each.name for each in features if each.has_prompt]  # the others show their own
    asked = tag(
        "span", cls="asked", dir="auto", data_text=FACTS / "caption" / 0, data_show=[TAB, *prompted]
    )
    top = tag("header", asked, header.job_progress(), whole)
    return join(top, problem(""), header.missing_run(), pictures)

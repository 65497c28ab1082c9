"""What a strategy recorded beside the samplers: the terms that it weighed, and its own detail."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from markupsafe import Markup

from engine import DecodingError, Trace
from engine.extend import Detail, Terms
from engine.vocabulary import Piece
from playground.features.base.step import StepScene
from playground.runs.private import without_paths
from playground.runs.run import StoredRun
from playground.ui.cards import bar, heading, note, table, token
from playground.ui.labels import fitted
from playground.ui.markup import Child, join, tag

D = TypeVar("D", bound=Detail)
_DRAWERS: dict[str, tuple[str, Callable[[Any, Trace], Child]]] = {}  # by the detail's type


def detail_panel(
    kind: type[D], title: str
) -> Callable[[Callable[[D, Trace], Child]], Callable[[D, Trace], Child]]:
    """Have the decorated function draw each step's detail of this kind, under `title`.

    It is given the detail and the trace. A string that it returns is shown as text.
    """
    if not (isinstance(kind, type) and issubclass(kind, Detail)):
        raise DecodingError("detail_panel takes a subclass of Detail, and then a title.")

    def register(draw: Callable[[D, Trace], Child]) -> Callable[[D, Trace], Child]:
        _DRAWERS[kind.model_fields["type"].default] = title, draw
        return draw

    return register


def panel(scene: StepScene) -> Markup:
    run, choice, terms = scene.run, scene.choice, scene.terms
    title = terms and heading(" against ".join(list(terms.values)[:2]).capitalize())
    mark = "◀ taken" if terms is choice.terms else "◁ in the text"
    weighed = terms and terms_table(terms, choice.token, scene.piece, mark)
    return join(title, weighed, _detail(run, scene.cursor))


def _detail(run: StoredRun, position: int) -> Markup | None:
    """That of the step which wrote `position`. One with no panel of its own is listed by field."""
    detail = run.trace.detail_at(position)
    if detail is None or (detail.is_built_in() and detail.type not in _DRAWERS):
        return None
    title, draw = _DRAWERS.get(detail.type, (detail.type.replace("_", " ").capitalize(), _fields))
    try:
        return join(heading(title), draw(detail, run.trace))
    except Exception as error:  # a plug-in's code may raise anything
        failure = without_paths(f"Its panel failed with {type(error).__name__}: {error}")
        return join(heading(title), tag("p", failure, cls="problem"))


def _fields(detail: Detail, _: Trace) -> Markup:
    values = detail.model_dump(mode="json", exclude={"type"})
    shown = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    rows = [[name, tag("bdi", fitted(text, 600), cls="text")] for name, text in shown.items()]
    return table(["field", "value"], rows)


def terms_table(
    terms: Terms, written: int | None, piece: Callable[[int], Piece], mark: str = "◀ taken"
) -> Markup:
    rows = [
        [
            join(token(piece(id)), tag("b", f" {mark}") if id == written else None),
            *(_cell(n, name, values[row]) for n, (name, values) in enumerate(terms.values.items())),
        ]
        for row, id in enumerate(terms.tokens)
    ]
    return join(
        tag("div", table(["token", *terms.values], rows), cls="terms"),
        note(f"score = {terms.formula}"),
    )


def _cell(column: int, name: str, value: float | None) -> Markup:
    if value is None:
        return tag("span", "✕ ruled out", cls="bad")
    if name == Terms.TOTAL or not -1 <= value <= 1:
        return join(f"{value:.3f}")
    filled = bar(value, "rest" if column == 1 else "verify")
    return tag("div", filled, tag("span", f"{value:#.3g}"), cls="meter")

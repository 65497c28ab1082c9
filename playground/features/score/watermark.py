"""Looking for a watermark in the text of the box. It follows the typing, since no model runs."""

import threading
from typing import Any

from cachetools import LRUCache, cached
from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Recipe, problems
from engine.watermarks import THRESHOLD, Detection, Watermark
from playground.features.base import gallery
from playground.features.base.panel import Panel
from playground.features.score.scene import ScoreScene, ScoreState
from playground.ui import controls, fields, labels, strip
from playground.ui.actions import Push, Set
from playground.ui.cards import card, count, heading, note
from playground.ui.charts import Chart, plain
from playground.ui.markup import figure, join, slot, tag
from playground.ui.state import CHAIN, STAGE, set_recipe

_LONGEST = 20_000  # characters, since every keystroke tests the text again
_TYPE = Watermark.model_fields["type"].default


def layout() -> Markup:
    chart = figure("evidence", "The z-score as the text grows", "follows")
    return card(
        slot("watermark", aria_live="polite"),
        slot("marks", "follows"),
        chart,
        cls="watermark first-on-a-phone",
    )


def taking(recipe: Recipe, text: str) -> Set:
    """The changes that put a marked text in the box, with the samplers that wrote it."""
    chain = recipe.model_dump(mode="json")["chain"]
    return set_recipe(chain=chain) | ScoreState.put(text=text, as_ids=False)


def invitation(scene: ScoreScene) -> Markup | None:
    if _typed(scene) is not None:
        return None
    add = Push(CHAIN, fields.defaults(Watermark), STAGE)
    return controls.button("Look for a watermark", add, cls="link")


def _typed(scene: ScoreScene) -> dict[str, Any] | None:
    """The chain's first watermark that is switched on, as its card has it."""
    chain = scene.recipe.get("chain")
    cards = [each for each in chain if isinstance(each, dict)] if isinstance(chain, list) else []
    return next((c for c in cards if c.get("type") == _TYPE and c.get("enabled", True)), None)


def _key(scene: ScoreScene) -> object:
    spec = scene.host.engine.registry.loaded_spec(str(scene.recipe.get("model")))
    typed = _typed(scene)
    return typed and labels.digest(
        (typed, scene.ui.text, scene.ui.as_ids, spec and spec.name, id(spec))
    )


@cached(LRUCache(16), key=_key, lock=threading.Lock())
def _tested(scene: ScoreScene) -> Detection | str | None:
    """A sentence says why there is no result. With no watermark in the chain it is None."""
    engine, model = scene.host.engine, str(scene.recipe.get("model"))
    if (typed := _typed(scene)) is None:
        return None
    if engine.registry.loaded_spec(model) is None:
        return "The test needs the tokenizer, which has not loaded yet."
    if len(scene.ui.text) > _LONGEST:
        return (
            f"The page tests up to {_LONGEST:,} characters. Shorten the text, or use Engine.detect."
        )
    try:
        return engine.detect(scene.ui.given(), Watermark.model_validate(typed), model)
    except (DecodingError, ValidationError) as error:
        return problems(error)[0].message


def _example(scene: ScoreScene) -> Markup | None:
    for example in gallery.examples():
        trace = example.recording.load()[0]
        is_marked = any(isinstance(stage, Watermark) for stage in trace.recipe.chain)
        if is_marked and trace.recipe.model == scene.recipe.get("model"):
            return controls.button(
                "Try a marked text", taking(trace.recipe, trace.text), cls="link"
            )
    return None


def verdict(scene: ScoreScene) -> Markup | None:
    if (found := _tested(scene)) is None:
        return None
    title = heading("Is the text in the box watermarked?", _example(scene))
    if isinstance(found, str):
        return join(title, note(found))
    if not found.scored:
        return join(title, note("The text is too short: no token has enough tokens before it."))
    p_value = f"{found.p_value:.2g}" if found.p_value > 1e-300 else "under 1e-300"
    figures = (
        f" z = {found.z:.1f} over {count(found.scored, 'token')}. The chance of this much "
        f"evidence in an unmarked text is {p_value}; under {THRESHOLD:g} counts as marked."
    )
    said = "★ It carries this watermark." if found.detected else "This watermark is not found."
    return join(title, tag("p", tag("b", said), figures, cls="verdict"))


def marks(scene: ScoreScene) -> Markup | None:
    if not isinstance(found := _tested(scene), Detection):
        return None
    spans = []
    for id, piece, mark in zip(found.tokens, found.pieces, found.marks, strict=True):
        if mark is None:
            cls, title = "unscored", "Not counted: too little comes before it, or it is a repeat"
        else:
            cls = "favoured" if mark > found.by_chance else ""
            title = f"Its mark is {mark:.3g}; chance gives {found.by_chance:.3g} on average"
        spans.append(strip.token_span(id, piece, cls, title))
    key = (
        "Underlined tokens score above chance, and slanted ones are not counted. Edit the text "
        "above, and watch the evidence fall. The test uses the watermark's card and this model's "
        "tokenizer."
    )
    text = tag(
        "div",
        spans,
        cls="strip still",
        tabindex=0,
        role="group",
        aria_label="Each token's mark",
        dir="auto",
    )
    return join(text, tag("p", key, cls="caption"))


def evidence(scene: ScoreScene) -> Chart | None:
    if not (isinstance(found := _tested(scene), Detection) and found.scored):
        return None
    canvas = scene.canvas("evidence")
    line = {
        "type": "scatter",
        "mode": "lines",
        "x": list(range(1, len(found.tokens) + 1)),
        "y": [round(z, 3) for z in found.z_so_far],
        "text": [plain(piece.label) for piece in found.pieces],
        "line": {"color": canvas.colours.kept, "width": 2},
        "hovertemplate": "Token %{x}, %{text}<br>z = %{y:.2f}<extra></extra>",
    }
    chance = {
        "type": "rect",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": -3,
        "y1": 3,
        "layer": "below",
        "line": {"width": 0},
        "fillcolor": canvas.colours.rest,
        "opacity": 0.2,
        "label": {
            "text": "unmarked text stays about here",
            "textposition": "bottom right",
            "font": {"size": 11},
        },
    }
    chart = canvas.chart(
        [line],
        170,
        xaxis=canvas.axis("tokens read", showgrid=False),
        yaxis=canvas.axis("z-score"),
        shapes=[chance],
    )
    stage = Watermark.model_validate(_typed(scene))
    text = labels.fitted(" ".join(scene.ui.text.split()), 300)
    return chart.captioned((f"Tested text: {text}", f"{stage.label}: z = {found.z:.1f}"))


PANELS = {
    "watermark-offer": Panel(invitation),
    "watermark": Panel(verdict, key=_key),
    "marks": Panel(marks, key=_key),
    "evidence": Panel(evidence, key=lambda scene: (_key(scene), scene.canvas("evidence"))),
}

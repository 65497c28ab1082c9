"""A run's passes: reading the prompt against writing the answer."""

import statistics

from markupsafe import Markup

from playground.components.cards import card, heading, tile
from playground.figures.passes import passes_figure
from playground.markup import chart, join, slot, tag
from playground.protocol import Lazy, View, ViewRequest
from playground.runs import StoredRun


def layout() -> Markup:
    return card(
        heading("Passes of the model", slot("passes-source", "legend")),
        slot("passes-tiles", "tiles"),
        chart("passes", "The time and the cache of each pass"),
        tag(
            "p",
            "Prefill reads many tokens in one pass. Decoding then takes a pass for every token, "
            "and the KV cache spares it from reading the earlier ones again.",
            cls="caption",
        ),
    )


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def fill(view: View, request: ViewRequest, run: StoredRun) -> None:
    trace = run.trace
    # Redrawing a second figure for every token would slow the run that it measures.
    if trace.finish is None:
        view.panels["passes-source"] = join("the previous run, until this one ends")
        return
    decodes = [each.seconds for each in trace.timeline if each.kind == "decode"]
    cache = trace.timeline[-1].cache_bytes if trace.timeline else 0
    known = len(trace.prompt_tokens) + len(trace.recipe.prefix)
    what = "prompt and forced tokens" if trace.recipe.prefix else "prompt tokens"
    view.panels["passes-source"] = join("as recorded" if run.recorded else "measured here")
    caches = [
        tile(f"{cache / 1e6:,.1f} MB", "in the KV cache at the end"),
        tile(f"{trace.reused_tokens:,} of {known:,}", f"{what} reused"),
    ]
    view.panels["passes-tiles"] = join(
        tile(milliseconds(trace.first_token_seconds), "to the first token"),
        tile(
            milliseconds(statistics.median(decodes) if decodes else None), "a decode pass, median"
        ),
        None if trace.model.top else caches,  # a server does not tell of its own
    )
    canvas = request.canvas("passes")
    view.panels["passes"] = Lazy(
        (run.edition, canvas), lambda: passes_figure(canvas, trace.timeline)
    )

"""A run's passes: reading the prompt against writing the answer."""

import statistics

from markupsafe import Markup

from engine import Trace
from playground.features.base.panel import Panel
from playground.features.base.scene import Scene
from playground.features.sample.passes import passes_chart
from playground.ui import labels
from playground.ui.cards import card, heading, tile
from playground.ui.charts import Chart
from playground.ui.markup import figure, join, slot, tag


def chart_slot() -> Markup:
    return figure("passes", "The time and the cache of each pass")


def layout() -> Markup:
    return card(
        heading("Passes of the model", slot("passes-source", "legend")),
        slot("passes-tiles", "tiles"),
        chart_slot(),
        tag(
            "p",
            "Prefill reads many tokens in one pass. Decoding then takes a pass for every token, "
            "and the KV cache spares it from reading the earlier ones again.",
            cls="caption",
        ),
    )


def source(scene: Scene) -> Markup:
    if scene.run.trace.finish is None:
        return join("shown when the run ends")
    return join("as recorded" if scene.run.origin else "measured here")


def _encoder_tile(trace: Trace) -> Markup | None:
    if not trace.opening.decoder_start:
        return None
    about = "The encoder reads the whole source once. The decoder then attends to it at every step."
    if not (passes := [each.seconds for each in trace.timeline if each.kind == "encode"]):
        return tile("reused", "the encoder's pass, from an earlier run", about)
    return tile(labels.milliseconds(sum(passes)), "in the encoder, once for all tokens", about)


def tiles(scene: Scene) -> Markup | None:
    if (trace := scene.run.trace).finish is None:
        return None
    decodes = [each.seconds for each in trace.timeline if each.kind == "decode"]
    median = statistics.median(decodes) if decodes else None
    cache = trace.timeline[-1].cache_bytes if trace.timeline else 0
    known = len(trace.prompt_tokens) + len(trace.recipe.prefix)
    what = "prompt and earlier tokens" if trace.recipe.prefix else "prompt tokens"
    caches = [
        tile(f"{cache / 1e6:,.1f} MB", "in the KV cache at the end"),
        tile(f"{trace.reused_tokens:,} of {known:,}", f"{what} reused"),
    ]
    return join(
        tile(labels.milliseconds(trace.first_token_seconds), "to the first token"),
        _encoder_tile(trace),
        tile(labels.milliseconds(median), "a decode pass, median"),
        None if trace.model.top else caches,  # a server does not tell of its own
    )


def chart(scene: Scene) -> Chart | None:
    trace = scene.run.trace
    # Redrawing a chart for every token would slow the run that it measures.
    if trace.finish is None or not trace.timeline:
        return None
    drawn = passes_chart(scene.canvas("passes"), trace.timeline)
    return drawn.captioned(labels.caption(trace.recipe))


PANELS = {
    "passes-source": Panel(source),
    "passes-tiles": Panel(tiles),
    "passes": Panel(chart, key=lambda scene: (scene.run.edition, scene.canvas("passes"))),
}

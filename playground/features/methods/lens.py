"""The logit lens: how the likeliest tokens rise through the model's layers."""

import itertools
import math
from collections.abc import Sequence

from markupsafe import Markup

from engine import Recipe, Trace
from engine.samplers import percent
from engine.strategies import LayerChoice, Lens, LensReadings
from playground.features.base.details import detail_panel
from playground.features.base.probe import Place, Probe
from playground.ui import svg
from playground.ui.cards import note, token
from playground.ui.labels import CHARACTER, fitted
from playground.ui.markup import join, tag
from playground.ui.strip import shade

_AT_A_TIME = 8  # positions in one run, so that most steps need none
_PITCH, _HEAD, _LETTERS = 24, 30, 12
_NARROWEST, _WIDEST = 24, 60  # pixels for one layer
_FAINTEST_RANK = 10_000
_FAVOURITES = 10


class LensProbe(Probe):
    name, title = "layers", "Layers"
    about = "How the likeliest tokens rise through the model's layers."

    def recipes(self, place: Place) -> Sequence[Recipe]:
        trace, start = place.trace, place.position // _AT_A_TIME * _AT_A_TIME
        end = max(1, min(start + _AT_A_TIME, len(trace.choices)))
        plain = {"chain": (), "stop": (), "constraint": None, "seed": 0}
        reading = {"prefix": trace.tokens[:end], "max_tokens": end, "strategy": Lens(start=start)}
        return [trace.recipe.replace(**plain, **reading)]

    def drawing(self, place: Place, traces: Sequence[Trace], width: int) -> Markup | None:
        (trace,) = traces
        if not isinstance(readings := trace.detail_at(place.position), LensReadings):
            return None
        written = place.trace.choices[place.position].token
        return ranks_by_layer(readings, trace, width, written, _chosen_layer(place))

    def words(self, place: Place, traces: Sequence[Trace]) -> Markup:
        (trace,) = traces
        if not isinstance(readings := trace.detail_at(place.position), LensReadings):
            return note("This run has no token to look at.")
        chosen = _chosen_layer(place)
        framed = f" DoLa chose the framed layer, {chosen}, and read it without the final norm."
        healed = "With token healing, these ranks are among the tokens that fit the prompt's end."
        return join(
            _key(readings, trace),
            None if chosen is None else note(framed),
            note(healed) if trace.opening.healed and place.position == 0 else None,
        )


@detail_panel(LensReadings, "The logit lens")
def lens_of_a_run(readings: LensReadings, trace: Trace) -> Markup:
    return join(ranks_by_layer(readings, trace, 900), _key(readings, trace))


def _chosen_layer(place: Place) -> int | None:
    detail = place.trace.detail_at(place.position)
    return detail.chosen if isinstance(detail, LayerChoice) else None


def _short(rank: int) -> str:
    return str(rank) if rank < 1000 else f"{rank // 1000}k"


def ranks_by_layer(
    readings: LensReadings,
    trace: Trace,
    width: int,
    written: int | None = None,
    framed: int | None = None,
) -> Markup:
    """A row for each token and a column for each layer. A cell holds the token's rank there."""
    left, count = (_LETTERS + 2) * CHARACTER + 10, len(readings.layers)
    span = min(_WIDEST, max(_NARROWEST, (width - left - 4) / count))
    parts = [svg.text(left - 8, _HEAD - 12, "after layer", "small muted end")]
    parts += [
        svg.text(left + (n + 0.5) * span, _HEAD - 12, n, "small muted middle") for n in range(count)
    ]
    for row, id in enumerate(readings.tokens):
        label, y = trace.pieces[id].label, _HEAD + (row + 0.5) * _PITCH
        name = fitted(label, _LETTERS) + (" ◀" if id == written else "")
        parts.append(svg.text(left - 8, y, name, "mono end"))
        for number, layer in enumerate(readings.layers):
            rank = layer.ranks[row]
            nearness = max(0.0, 1 - math.log(max(1, rank)) / math.log(_FAINTEST_RANK))
            cell = svg.item(
                f"layer {number} token {id}",
                f"{label}\nAfter layer {number}: rank {rank:,}, with {percent(layer.probs[row])}\n"
                f"Rank 1 there: {trace.pieces[layer.best].label}, with {percent(layer.best_prob)}",
                svg.box(0, 0, span - 1, _PITCH - 1, "heat"),
                svg.box(0, 0, span - 1, _PITCH - 1, "outline"),
                svg.text(
                    span / 2, 0, _short(rank), "small middle bold" if rank == 1 else "small middle"
                ),
                style=f"{svg.at(left + number * span, y)};{shade(nearness**2)}",
            )
            parts.append(cell)
    height = _HEAD + len(readings.tokens) * _PITCH + 4
    if framed is not None:
        parts.append(
            svg.box(left + framed * span - 0.5, height / 2 + 3, span, height - 10, "chosen-layer")
        )
    right = left + count * span + 4
    if right > width:  # it scrolls, and opens on the last layers, so the tokens are named there too
        labels = (fitted(trace.pieces[id].label, _LETTERS) for id in readings.tokens)
        parts += [
            svg.text(right, _HEAD + (n + 0.5) * _PITCH, label, "mono")
            for n, label in enumerate(labels)
        ]
        right += _LETTERS * CHARACTER
    return svg.drawing(right, height, parts, data_focus=[right, 0])


def _key(readings: LensReadings, trace: Trace) -> Markup:
    stretches = []
    for best, group in itertools.groupby(enumerate(readings.layers), lambda pair: pair[1].best):
        first, *others = (number for number, _ in group)
        where = f"{first}–{others[-1]}" if others else str(first)
        stretches.append(join(tag("span", f"{where} ", token(trace.pieces[best])), " "))
    earlier = "… " if len(stretches) > _FAVOURITES else None
    return join(
        tag(
            "p", tag("b", "Rank 1, by layer: "), earlier, stretches[-_FAVOURITES:], cls="favourites"
        ),
        tag(
            "p",
            "Each cell is the token's rank if the model stopped after that layer; a stronger "
            "colour is nearer the top. Layer 0 is the embedding, and the last is the model's "
            "output, before any sampler. Early layers were not trained to be read in this way.",
            cls="caption",
        ),
    )

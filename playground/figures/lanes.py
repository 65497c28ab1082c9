"""Several runs' distributions at one position, and a sweep's likelihood against its diversity."""

from collections.abc import Sequence
from typing import Any

from engine import Choice
from engine.samplers import percent
from engine.studies import Summary
from engine.vocabulary import Piece
from playground.figures.canvas import (
    CHARACTER,
    MONO,
    Boxes,
    Canvas,
    Figure,
    Labels,
    Lines,
    describe,
    fitted,
    plain,
)
from playground.figures.columns import column_summary

_ROWS, _PITCH, _HEAD, _LETTERS = 7, 22, 40, 10
_SYMBOLS = ("circle", "square-open", "diamond", "triangle-up-open", "cross", "star")
_SIDES = ("top right", "bottom right", "top left", "bottom left")


def lanes_figure(
    canvas: Canvas, lanes: Sequence[tuple[str, Choice | None, dict[int, Piece]]]
) -> Figure:
    """Dashed is the model's probability, and filled is the lane's own after its samplers."""
    colours = canvas.colours
    across = max(1, min(len(lanes), canvas.width // 205))
    span, tall = canvas.width / across, _HEAD + _PITCH * (_ROWS + 1) + 8
    room = span - _LETTERS * CHARACTER - 78
    washes, bars, targets, model = (
        Boxes(),
        Boxes(),
        Boxes(live=True),
        Lines(colours.ink, dash="3px,2px"),
    )
    names, words = Labels("left", MONO), Labels("right")
    for number, (title, choice, pieces) in enumerate(lanes):
        x, top = number % across * span, number // across * tall
        words.add(x, top + 10, f"<b>{fitted(title, int(span / 7.6))}</b>", colours.ink)
        if choice is None:
            words.add(x, top + 27, "It had ended.", colours.muted)
            continue
        tokens, first, last = choice.table.tokens, choice.table.columns[0], choice.table.columns[-1]
        words.add(x, top + 27, " · ".join(column_summary(last)), colours.muted)
        rows = sorted(
            sorted(
                range(len(tokens)),
                key=lambda row: (
                    tokens[row] != choice.token,
                    -max(first.probs[row], last.probs[row]),
                ),
            )[:_ROWS]
        )
        left = x + _LETTERS * CHARACTER + 8
        for place, row in enumerate([*rows, None]):
            y = top + _HEAD + _PITCH * (place + 0.5)
            if row is None:
                before, after = (
                    c.tail + sum(p for r, p in enumerate(c.probs) if r not in rows)
                    for c in (first, last)
                )
                label, about, taken = "the rest", "all other tokens", False
                about += f", {percent(first.unknown)} of it unknown" * first.approximate
            else:
                before, after, piece = first.probs[row], last.probs[row], pieces[tokens[row]]
                label, about, taken = (
                    piece.label,
                    describe(tokens[row], piece),
                    tokens[row] == choice.token,
                )
            if taken:
                washes.add(x, y, span - 8, _PITCH - 1, colours.kept_wash)
            names.add(
                left - 5, y, fitted(label, _LETTERS), colours.muted if row is None else colours.ink
            )
            bars.add(left, y, after * room, 13, colours.rest if row is None else colours.kept)
            model.box(left, y, before * room, 13)
            said = (percent(after) if after >= 1e-4 else "&lt;.01%") if after else "✕"
            if last.approximate:
                said = f"≈{said}" if after else "unknown" if row is None else said
            words.add(
                left + max(before, after) * room + 3,
                y,
                said + " ◀" * taken,
                colours.removed if said == "✕" else colours.muted,
            )
            targets.add(
                x,
                y,
                span,
                _PITCH,
                "rgba(0,0,0,0)",
                (
                    f"<b>{plain(label)}</b><br>{about}<br>{first.label}: "
                    f"{percent(before)}<br>after the samplers: "
                    f"{'≈' * last.approximate}{percent(after)}"
                ),
            )
    traces = [layer.trace for layer in (washes, bars, targets, model, names, words)]
    return canvas.drawing(traces, canvas.width, tall * -(-len(lanes) // across))


def sweep_figure(canvas: Canvas, summaries: Sequence[Summary]) -> Figure:
    colours, data = canvas.colours, list[dict[str, Any]]()
    for number, each in enumerate(summaries):
        if each.likelihood is None or each.diversity is None:
            continue
        colour = (colours.kept, colours.ink)[number // len(_SYMBOLS) % 2]
        errors = {
            f"error_{axis}": {
                "array": [own.high - own.mean],
                "arrayminus": [own.mean - own.low],
                "color": colours.rest,
                "thickness": 1.2,
            }
            for axis, own in (("x", each.diversity), ("y", each.likelihood))
        }
        data.append(
            {
                "type": "scatter",
                "mode": "markers+text",
                "text": [str(number + 1)],
                "textposition": _SIDES[number % len(_SIDES)],
                "name": fitted(
                    each.setting if each.setting[0].isdigit() else f"{number + 1} {each.setting}",
                    40,
                ),
                **errors,
                "x": [each.diversity.mean],
                "y": [each.likelihood.mean],
                "marker": {"symbol": _SYMBOLS[number % len(_SYMBOLS)], "size": 12, "color": colour},
                "hovertext": (
                    f"{plain(each.setting)}<br>{each.runs} runs<br>likelihood "
                    f"{each.likelihood.mean:.3f}, diversity {each.diversity.mean:.3f}"
                ),
                "hoverinfo": "text",
            }
        )
    axes = {
        "xaxis": canvas.axis("diversity between seeds", tickformat=".0%"),
        "yaxis": canvas.axis("mean log-probability"),
    }
    return canvas.figure(
        data, 340, showlegend=True, margin={"l": 56, "r": 16, "t": 30, "b": 40}, **axes
    )

"""The lanes' distributions at one position, where samples part, and what a sweep found."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from engine import Choice
from engine.samplers import percent
from engine.studies import COSTS, MEASURES, Axes, Samples, SettingLabel, Summary, setting_labels
from engine.vocabulary import Piece, visible
from playground.ui import svg
from playground.ui.charts import Canvas, Chart, plain
from playground.ui.labels import CHARACTER, describe, fitted
from playground.ui.markup import tag
from playground.ui.svg.tree import Box, Look, tree

_ROWS, _PITCH, _HEAD = 7, 22, 40
_NARROWEST, _ROOMY = 180, 205  # pixels for one lane
_SYMBOLS = ("circle", "square-open", "diamond", "triangle-up-open", "cross", "star")
_NEAR = 0.12  # of the horizontal span, within which two points' labels could meet


def lanes_drawing(
    width: int, lanes: Sequence[tuple[str, Choice | None, dict[int, Piece]]]
) -> Markup:
    """Dashed is the model's probability, and filled is the lane's own after its samplers."""
    across = max(1, min(len(lanes), width // _NARROWEST))
    span, tall = width / across, _HEAD + _PITCH * (_ROWS + 1) + 8
    drawn = [
        tag(
            "g",
            svg.text(0, 10, fitted(title, int(span / 7.6)), "bold"),
            _lane(n, choice, pieces, span) if choice else svg.text(0, 27, "It had ended.", "muted"),
            style=svg.at(n % across * span, n // across * tall),
        )
        for n, (title, choice, pieces) in enumerate(lanes)
    ]
    return svg.drawing(width, tall * -(-len(lanes) // across), drawn)


def _lane(number: int, choice: Choice, pieces: dict[int, Piece], span: float) -> list[Markup]:
    tokens, first, last = choice.table.tokens, choice.table.columns[0], choice.table.columns[-1]
    letters = 10 if span >= _ROOMY else 8
    left, room = letters * CHARACTER + 8, span - letters * CHARACTER - 78
    about_sign = "≈" if last.approximate else ""
    summary = f"{about_sign}{last.kept:,} kept · {about_sign}{last.entropy:.1f} bits"

    def importance(row: int) -> tuple[bool, float]:
        return tokens[row] == choice.token, max(first.probs[row], last.probs[row])

    rows = sorted(sorted(range(len(tokens)), key=importance, reverse=True)[:_ROWS])
    parts = [svg.text(0, 27, summary, "muted")]
    for place, row in enumerate([*rows, None]):
        if row is None:
            before, after = (
                column.tail + sum(p for other, p in enumerate(column.probs) if other not in rows)
                for column in (first, last)
            )
            label, about, taken = "the rest", "all other tokens", False
            if first.approximate:
                about += f", {percent(first.unknown)} of it unknown"
        else:
            before, after, piece = first.probs[row], last.probs[row], pieces[tokens[row]]
            label, about = piece.label, describe(tokens[row], piece)
            taken = tokens[row] == choice.token
        said = "unknown" if last.approximate and row is None else "✕"
        if after:
            said = about_sign + (percent(after) if after >= 1e-4 else "<.01%")
        tip = [label, about, f"{first.label}: {percent(before)}"]
        bar = svg.item(
            f"{number} {place}",
            "\n".join([*tip, f"after the samplers: {about_sign}{percent(after)}"]),
            svg.box(0, 0, span - 8, _PITCH - 1, "outline wash" if taken else "outline"),
            svg.text(left - 5, 0, fitted(label, letters), "mono end"),
            svg.box(left, 0, after * room, 13, "filled"),
            svg.box(left, 0, before * room, 13, "before"),
            svg.text(
                left + max(before, after) * room + 5,
                0,
                f"{said} ◀" if taken else said,
                "toned removed" if said == "✕" else "muted",
            ),
            cls="rest" if row is None else "kept",
            style=svg.at(0, _HEAD + _PITCH * (place + 0.5)),
        )
        parts.append(bar)
    return parts


def samples_drawing(width: int, found: Samples, caption: Sequence[str]) -> Markup:
    boxes = []
    for number, branch in enumerate(found.branches):
        shared, share = len(branch.samples) > 1, len(branch.samples) / len(found.texts)
        look = Look("kept" if shared else "rest hollow", weight=1 + 6 * share)
        label = visible(branch.text.encode()) or ("…" if number else "prompt")
        count = f"×{len(branch.samples)}" if shared else ""
        tip = fitted(branch.text, 600) or "prompt"
        boxes.append(Box(f"segment {number}", branch.parent, label, count, count, look, tip))
    return tree(width, boxes, None, widest=420, data_caption=list(caption))


def sweep_labels(summaries: Sequence[Summary]) -> list[SettingLabel]:
    """A lane's setting starts with its number, which its label gives again."""
    return setting_labels([s.setting.removeprefix(f"{n} ") for n, s in enumerate(summaries, 1)])


def label_sides(places: dict[int, float]) -> dict[int, str]:
    """From each point's x. The labels of near points face outwards, so that none cross."""
    reach = _NEAR * max(map(abs, places.values()), default=0)
    groups: list[list[int]] = []
    for number in sorted(places, key=places.__getitem__):
        if not groups or places[number] - places[groups[-1][-1]] > reach:
            groups.append([])
        groups[-1].append(number)
    return {
        number: f"{('top', 'bottom')[rank % 2]} {'left' if rank < len(group) // 2 else 'right'}"
        for group in groups
        for rank, number in enumerate(group)
    }


def sweep_chart(canvas: Canvas, summaries: Sequence[Summary], axes: Axes) -> Chart:
    colours, data = canvas.colours, list[dict[str, Any]]()
    across, upwards = MEASURES[axes.against], MEASURES[axes.metric]
    sides = label_sides({n: at[0].mean for n, s in enumerate(summaries) if (at := axes.point(s))})
    for number, (each, label) in enumerate(zip(summaries, sweep_labels(summaries), strict=True)):
        if (point := axes.point(each)) is None:
            continue
        x, y = point
        colour = (colours.kept, colours.ink)[number // len(_SYMBOLS) % 2]
        errors = {
            f"error_{axis}": {
                "array": [estimate.high - estimate.mean],
                "arrayminus": [estimate.mean - estimate.low],
                "color": colours.rest,
                "thickness": 1.2,
            }
            for axis, estimate in (("x", x), ("y", y))
            if estimate.low < estimate.high
        }
        data.append(
            {
                "type": "scatter",
                "mode": "markers+text",
                "text": [plain(label.point)],
                "textposition": sides[number],
                "cliponaxis": False,
                "name": plain(fitted(label.full, 40)),
                **errors,
                "x": [x.mean],
                "y": [y.mean],
                "marker": {"symbol": _SYMBOLS[number % len(_SYMBOLS)], "size": 12, "color": colour},
                "hovertext": (
                    f"{plain(label.full)}<br>{upwards.title}: {y.mean:{upwards.format}}<br>"
                    f"{axes.titles[0]}: {x.mean:{across.format}}"
                ),
                "hoverinfo": "text",
            }
        )
    return canvas.chart(
        data,
        340,
        showlegend=True,
        margin={"l": 56, "r": 16, "t": 30, "b": 40},
        xaxis=_axis(canvas, axes.against, axes.titles[0]),
        yaxis=_axis(canvas, axes.metric, axes.titles[1]),
    )


def _axis(canvas: Canvas, measure: str, title: str) -> dict[str, Any]:
    """A cost starts at 0, so that twice as far means twice as dear."""
    return canvas.axis(
        title,
        tickformat=".1~%" if MEASURES[measure].format.endswith("%") else "",
        rangemode="tozero" if measure in COSTS else "normal",
    )

"""Where samples part, and what a sweep found."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from engine.studies import COSTS, MEASURES, Axes, Samples, SettingLabel, Summary, setting_labels
from engine.vocabulary import visible
from playground.ui.charts import Canvas, Chart, plain
from playground.ui.labels import fitted
from playground.ui.svg.tree import Box, Look, tree

_SYMBOLS = ("circle", "square-open", "diamond", "triangle-up-open", "cross", "star")
_NEAR = 0.12  # of the horizontal span, within which two points' labels could meet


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

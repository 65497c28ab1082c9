"""A whole beam search at a glance: how far each text lies behind the best at every step."""

from collections.abc import Sequence
from typing import Any

from engine.records import Search
from playground.features.beam.scene import BeamState
from playground.ui.charts import Canvas, Chart


class Lines:
    """Many polylines of one style, as one trace."""

    def __init__(self, colour: str, width: float, dash: str = "solid") -> None:
        line = {"color": colour, "width": width, "dash": dash}
        look = {"type": "scatter", "mode": "lines", "line": line, "hoverinfo": "skip"}
        self.trace: dict[str, Any] = {**look, "x": [], "y": []}

    def add(self, *points: tuple[float, float]) -> None:
        self.trace["x"] += [*(x for x, _ in points), None]
        self.trace["y"] += [*(round(y, 3) for _, y in points), None]


def overview_chart(
    canvas: Canvas,
    searches: Sequence[Search],
    greedy: Sequence[float],
    cursor: int,
) -> Chart:
    """`greedy` holds greedy decoding's running score at each step."""
    colours, places = canvas.colours, {0: (0.0, 0.0)}
    live, later, own = (
        Lines(colours.kept, 1.5),
        Lines(colours.line, 1.5),
        Lines(colours.ink, 1.5, "dash"),
    )
    marks: dict[str, list[tuple[float, float]]] = {"finished": [], "pruned": []}
    bests = [max((each.running for each in search.hypotheses), default=0.0) for search in searches]
    for number, (search, best) in enumerate(zip(searches, bests, strict=True), 1):
        for each in search.hypotheses:
            places[each.id] = (number, each.running - best)
            if each.status != "pruned":
                (live if number <= cursor + 1 else later).add(places[each.parent], places[each.id])
            if each.status != "live" and number <= cursor + 1:
                marks[each.status].append(places[each.id])
    own.add(
        (0, 0),
        *((n, score - best) for n, (score, best) in enumerate(zip(greedy, bests, strict=False), 1)),
    )
    looks = {"finished": ("square", colours.accepted, 8), "pruned": ("x", colours.removed, 4)}
    data: list[dict[str, Any]] = [
        {**later.trace, "showlegend": False},
        {**live.trace, "name": "live"},
        {**own.trace, "name": "greedy"},
    ]
    for status, points in marks.items():
        marker = dict(zip(("symbol", "color", "size"), looks[status], strict=True))
        xs, ys = [x for x, _ in points], [y for _, y in points]
        data.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": status,
                "x": xs,
                "y": ys,
                "marker": marker,
                "hoverinfo": "skip",
            }
        )
    steps = range(1, len(searches) + 1)
    data.append(
        {
            "type": "bar",
            "x": list(steps),
            "y": [1] * len(steps),
            "yaxis": "y2",
            "width": 1,
            "showlegend": False,
            "marker": {
                "color": [
                    "rgba(128,128,128,0.2)" if n == cursor + 1 else "rgba(0,0,0,0)" for n in steps
                ],
                "line": {"width": 0},
            },
            "hovertemplate": "step %{x}<extra></extra>",
            "customdata": [[BeamState.put(cursor=n - 1, node=None)] for n in steps],
        }
    )
    hidden = {"overlaying": "y", "visible": False, "range": [0, 1], "fixedrange": True}
    axes = {
        "xaxis": canvas.axis("step", showgrid=False),
        "yaxis": canvas.axis("ln p behind the best"),
        "yaxis2": hidden,
    }
    return canvas.chart(
        data, 230, showlegend=True, margin={"l": 56, "r": 16, "t": 26, "b": 40}, **axes
    )

"""How one stage judges the tokens, and how its readings move along the text."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.extend import Criterion
from engine.vocabulary import Piece
from playground.ui.charts import MONO, Canvas, Chart, plain
from playground.ui.labels import fitted
from playground.ui.state import go_to

_HEIGHT = 180
_POINTS = 160


def criterion_chart(
    canvas: Canvas, criterion: Criterion, kept: NDArray[np.bool_], piece: Callable[[int], Piece]
) -> Chart | None:
    """Named bars for a few tokens, and a curve over the ranks for many."""
    colours, count = canvas.colours, len(criterion.tokens)
    if not count:
        return None
    as_bars = count <= min(24, (canvas.width - 70) // 30)
    edges = np.flatnonzero(np.diff(kept))
    spread = np.geomspace(1, count, _POINTS).round().astype(int) - 1
    places = np.arange(count) if as_bars else np.unique([*spread, *edges[:40], *(edges[:40] + 1)])
    values = np.asarray(criterion.values, dtype=float)
    drawable = np.isfinite(values) & (values > 0 if criterion.log_scale else True)
    labels = {int(place): piece(int(criterion.tokens[place])).label for place in places}

    data = []
    for stays, colour, dash, name in (
        (True, colours.kept, "solid", "kept"),
        (False, colours.removed, "dot", "removed"),
    ):
        own = [int(place) for place in places if kept[place] == stays and drawable[place]]
        trace: dict[str, Any] = {
            "name": name,
            "x": [place + 1 for place in own],
            "y": [float(f"{values[place]:.6g}") for place in own],
            "hovertext": [
                f"{plain(fitted(labels[p], 30))}<br>{p + 1:,}: {values[p]:.4g}, {name}" for p in own
            ],
            "hoverinfo": "text",
        }
        if as_bars:
            pattern = {"shape": "" if stays else "/"}
            trace.update(type="bar", width=0.7, marker={"color": colour, "pattern": pattern})
        else:
            mode = "lines+markers" if len(own) < 25 else "lines"
            line = {"color": colour, "width": 2, "dash": dash}
            trace.update(type="scatter", mode=mode, line=line, marker={"size": 5})
        data.append(trace)

    rule = {"type": "line", "line": {"color": colours.muted, "width": 1, "dash": "dash"}}
    shapes = []
    if criterion.cut is not None and math.isfinite(criterion.cut):
        cut = float(criterion.cut)
        shapes.append(
            {
                **rule,
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": cut,
                "y1": cut,
                "label": {
                    "text": f"{cut:.3g}",
                    "textposition": "end",
                    "yanchor": "top",
                    "font": {"size": 11},
                },
            }
        )
    if len(edges) == 1:
        edge = int(edges[0]) + 1.5
        shapes.append({**rule, "yref": "paper", "x0": edge, "x1": edge, "y0": 0, "y1": 1})
    if as_bars:
        x = canvas.axis(
            tickvals=[place + 1 for place in labels],
            ticktext=[plain(fitted(label, 10)) for label in labels.values()],
            tickfont={"family": MONO, "size": 11},
            automargin=True,
            showgrid=False,
        )
    else:
        ticks = [10**power for power in range(7)]
        x = canvas.axis(
            f"{criterion.order} (log scale)", type="log", tickvals=ticks, tickformat=","
        )
    y = canvas.axis()
    if criterion.log_scale and drawable.any():
        # A long tail would squeeze the cut into a corner, so stop a few decades under it.
        powers, staying = np.log10(values[drawable]), kept[drawable]
        lowest = powers[staying].min() if staying.any() else powers.min()
        lowest = min(lowest, math.log10(criterion.cut or math.inf))
        span = [max(min(powers.min(), lowest), lowest - 3) - 0.2, powers.max() + 0.3]
        y = canvas.axis(type="log", exponentformat="power", nticks=6, range=span)
    margin = {"l": 48, "r": 16, "t": 24, "b": 40}
    return canvas.chart(
        data,
        _HEIGHT,
        xaxis=x,
        yaxis=y,
        shapes=shapes,
        barmode="overlay",
        margin=margin,
        showlegend=not kept.all(),
    )


def readings_chart(
    canvas: Canvas,
    series: Mapping[str, Sequence[float | None]],
    cursor: int,
) -> Chart:
    colours = canvas.colours
    styles = [(colours.kept, "solid"), (colours.muted, "dash"), (colours.ink, "dot")]
    data = []
    for index, (name, values) in enumerate(series.items()):
        colour, dash = styles[index % len(styles)]
        trace = {
            "name": plain(name),
            "x": list(range(1, len(values) + 1)),
            "y": list(values),
            "customdata": [[go_to(position)] for position in range(len(values))],
            "hovertemplate": "%{y:.3f}",
        }
        if name == "surprise":
            data.append({**trace, "type": "bar", "marker": {"color": colours.surprise}})
        else:
            line = {"color": colour, "dash": dash, "width": 2}
            data.append({**trace, "type": "scatter", "mode": "lines", "line": line})
    here = {"type": "line", "yref": "paper", "x0": cursor + 1, "x1": cursor + 1, "y0": 0, "y1": 1}
    return canvas.chart(
        data,
        _HEIGHT,
        xaxis=canvas.axis("token", showgrid=False),
        yaxis=canvas.axis("bits" if "surprise" in series else ""),
        shapes=[{**here, "line": {"color": colours.ink, "width": 1}}],
        margin={"l": 48, "r": 16, "t": 24, "b": 40},
        showlegend=True,
        hovermode="x unified",
    )

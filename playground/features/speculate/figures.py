"""The node budget's curves, and the acceptance rules' histograms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from engine.samplers import percent
from engine.strategies import RuleName
from engine.studies import Point, Tally
from playground.ui import svg
from playground.ui.charts import Canvas, Chart
from playground.ui.labels import CHARACTER, fitted

_STACKED = 640  # pixels; a narrower figure puts its three parts under each other
_STEEP: dict[str, Any] = {"type": "log", "tickvals": [1, 2, 5, 10, 20, 50, 100]}


def budget_chart(canvas: Canvas, points: Sequence[Point]) -> Chart:
    """What a budget gains, what its pass costs, and what is left. Plain decoding is 1 in each."""
    colours = canvas.colours
    plains = {point.batch: point for point in points if not point.budget}
    parts: dict[str, Callable[[Point], float]] = {
        "Gain: tokens a pass": lambda point: point.tokens_a_pass,
        "Cost: a pass, × plain": lambda p: p.pass_seconds / plains[p.batch].pass_seconds,
        "Net: speed, × plain": lambda point: point.rate / plains[point.batch].rate,
    }
    budgets = sorted({point.budget for point in points})
    stacked, data, titles = canvas.width < _STACKED, [], []
    layout: dict[str, Any] = {"shapes": []}
    for number, (title, value) in enumerate(parts.items(), 1):
        suffix = str(number) if number > 1 else ""
        x, y, start = f"x{suffix}", f"y{suffix}", (number - 1) * 0.36
        across, up = (
            ([0, 1], [0.78 - start * 1.08, 1 - start * 1.08])
            if stacked
            else ([start, start + 0.28], [0, 1])
        )
        for batch in plains:
            own = [point for point in points if point.batch == batch]
            alone = batch == 1
            data.append(
                {
                    "type": "scatter",
                    "mode": "lines+markers",
                    "name": "one run" if alone else f"a batch of {batch}",
                    "showlegend": number == 1,
                    "x": [point.budget + 1 for point in own],
                    "y": [value(point) for point in own],
                    "xaxis": x,
                    "yaxis": y,
                    "line": {
                        "color": colours.kept if alone else colours.ink,
                        "dash": "solid" if alone else "dot",
                    },
                    "marker": {"symbol": "circle" if alone else "square-open"},
                    "hovertext": [_about(point, value(point)) for point in own],
                    "hoverinfo": "text",
                }
            )
        ticks = {"tickvals": [b + 1 for b in budgets], "ticktext": [str(b) for b in budgets]}
        scale = _STEEP if title.startswith("Cost") else {"rangemode": "tozero"}
        layout[f"xaxis{suffix}"] = canvas.axis(
            "node budget", type="log", domain=across, anchor=y, **ticks
        )
        layout[f"yaxis{suffix}"] = canvas.axis(domain=up, anchor=x, **scale)
        line = {"color": colours.muted, "width": 1, "dash": "dash"}
        layout["shapes"].append(
            {
                "type": "line",
                "xref": f"{x} domain",
                "yref": y,
                "x0": 0,
                "x1": 1,
                "y0": 1,
                "y1": 1,
                "line": line,
            }
        )
        place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "yanchor": "bottom"}
        titles.append({"text": f"<b>{title}</b>", "showarrow": False, **place})
    return canvas.chart(
        data,
        640 if stacked else 260,
        annotations=titles,
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
        margin={"l": 34, "r": 12, "t": 50, "b": 40},
        **layout,
    )


def _about(point: Point, value: float) -> str:
    return (
        f"<b>{value:.2f}</b><br>{point.nodes:.1f} nodes drafted a round<br>"
        f"{point.pass_seconds * 1000:.1f} ms a pass<br>{point.rate:.1f} tokens a second in all"
    )


def strays(tally: Tally, rule: RuleName) -> bool:
    """Whether a count is further from the target than chance would put it once in 10,000 times."""
    for count, p in zip(tally.counts[rule], tally.target, strict=True):
        # Chernoff's bound, which holds for rare tokens too.
        share = count / tally.draws
        pairs = ((share, p), (1 - share, 1 - p))
        divergence = sum(a * math.log(a / max(b, 1e-300)) for a, b in pairs if a > 0)
        if tally.draws * divergence > math.log(2 * len(tally.target) * 10_000):
            return True
    return False


def tally_drawing(width: int, tally: Tally, caption: Sequence[str]) -> Markup:
    """For each rule: the share of its draws, filled, within the target's probability, dashed."""
    stacked, left, pitch = width < _STACKED, 13 * CHARACTER + 10, 24
    span = (width - left) / (1 if stacked else len(tally.counts))
    tall = 30 + pitch * len(tally.labels)
    most = max(*tally.target, *(max(counts) / tally.draws for counts in tally.counts.values()))
    scale, parts = (span - 124) / most, []
    for number, (rule, counts) in enumerate(tally.counts.items()):
        x, top = (left, number * tall) if stacked else (left + number * span, 0)
        off = strays(tally, rule)
        tone, verdict = ("removed", "✕ off the target") if off else ("accepted", "✓ within chance")
        parts.append(svg.text(x, top + 12, f"{rule.capitalize()}: {verdict}", f"bold toned {tone}"))
        for row, (count, p) in enumerate(zip(counts, tally.target, strict=True)):
            y, share, label = top + 40 + row * pitch, count / tally.draws, tally.labels[row]
            if stacked or not number:
                name = ("◆ " if tally.drafted[row] else "") + fitted(label, 11)
                parts.append(svg.text(left - 6, y, name, "mono end"))
            bar = svg.item(
                f"{rule} {row}",
                f"{label}\n{count:,} of {tally.draws:,} draws\ntarget: {percent(p)}",
                svg.box(x, y, share * scale, 14, "filled"),
                svg.box(x, y, p * scale, 18, "before"),
                svg.text(x + max(share, p) * scale + 5, y, f"{share:.1%} · {p:.1%}", "muted"),
                svg.box(x, y, span - 8, pitch, "outline"),
                cls=tone,
            )
            parts.append(bar)
    height = tall * (len(tally.counts) if stacked else 1)
    return svg.drawing(width, height, parts, data_caption=list(caption))

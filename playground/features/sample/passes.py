"""The timeline of a run's passes."""

from collections.abc import Sequence
from typing import Any

from engine.records import Pass
from playground.ui.charts import Canvas, Chart


def passes_chart(canvas: Canvas, passes: Sequence[Pass]) -> Chart:
    """A bar for each pass, as wide and as tall as it was long, under the cache's size."""
    colours = canvas.colours
    data: list[dict[str, Any]] = []
    kinds = [("prefill", colours.forced, "/"), ("decode", colours.kept, "")]
    for rare in (("draft", colours.rest, "."), ("encode", colours.forced, "x")):
        if any(each.kind == rare[0] for each in passes):
            kinds.insert(0, rare)
    for kind, colour, pattern in kinds:
        name = "second context" if kind == "draft" else kind
        own = [each for each in passes if each.kind == kind]
        data.append(
            {
                "type": "bar",
                "name": name,
                "x": [each.start + each.seconds / 2 for each in own],
                "width": [each.seconds for each in own],
                "y": [each.seconds * 1000 for each in own],
                "marker": {
                    "color": colour,
                    "line": {"width": 0},
                    "pattern": {"shape": pattern, "solidity": 0.6},
                },
                "hovertext": [
                    f"{name}: {each.seconds * 1000:.1f} ms<br>Tokens read: {each.nodes:,}"
                    f"<br>Runs in this pass: {each.runs}"
                    for each in own
                ],
                "hoverinfo": "text",
            }
        )
    data.append(
        {
            "type": "scatter",
            "name": "KV cache",
            "visible": any(each.cache_bytes for each in passes),  # a server does not tell
            "mode": "lines" if len(passes) > 1 else "markers",
            "x": [each.start + each.seconds for each in passes],
            "y": [each.cache_bytes / 1e6 for each in passes],
            "yaxis": "y2",
            "line": {"color": colours.ink, "width": 1.5, "dash": "dot"},
            "hovertemplate": "%{y:.2f} MB<extra></extra>",
        }
    )
    return canvas.chart(
        data,
        200,
        xaxis=canvas.axis(
            "seconds since the run began",
            showgrid=False,
            range=[0, 1.01 * (passes[-1].start + passes[-1].seconds)],
        ),
        yaxis=canvas.axis("ms a pass"),
        yaxis2=canvas.axis(
            "MB", overlaying="y", side="right", showgrid=False, rangemode="tozero", tickmode="auto"
        ),
        margin={"l": 52, "r": 52, "t": 24, "b": 40},
        showlegend=True,
        barmode="overlay",
    )

"""Charts with axes, which Plotly draws. They are plain dicts, because `go.Figure` is slow."""

import html
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import plotly

from playground.ui.palette import Palette

PLOTLY_SCRIPT = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"

SANS = "system-ui, sans-serif"
MONO = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def plain(text: str) -> str:
    """`text` as text: Plotly reads tags in its labels."""
    return html.escape(text, quote=False)


@dataclass(frozen=True)
class Chart:
    """A point's `customdata` is the list of actions that a click on it takes."""

    data: list[dict[str, Any]]
    layout: dict[str, Any]
    caption: tuple[str, ...] = ()  # for its export, where the run's own caption would be wrong

    def captioned(self, caption: tuple[str, ...]) -> "Chart":
        return replace(self, caption=caption)

    def as_json(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True)
class Canvas:
    width: int
    colours: Palette

    def chart(self, data: list[dict[str, Any]], height: float, **layout: Any) -> Chart:
        colours = self.colours
        shared = {
            "width": self.width,
            "height": height,
            "margin": {"l": 56, "r": 16, "t": 8, "b": 40},
            "paper_bgcolor": colours.card,
            "plot_bgcolor": colours.card,
            "font": {"family": SANS, "size": 12, "color": colours.muted},
            "showlegend": False,
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "dragmode": False,
            "hovermode": "closest",
            "hoverlabel": {
                "bgcolor": colours.card,
                "bordercolor": colours.muted,
                "font": {"family": SANS, "color": colours.ink},
                "align": "left",
            },
        }
        return Chart(data, {**shared, **layout})

    def axis(self, title: str = "", **options: Any) -> dict[str, Any]:
        line = self.colours.line
        named = {"text": plain(title), "standoff": 6, "font": {"size": 12}}
        style = {"gridcolor": line, "linecolor": line, "zerolinecolor": line, "fixedrange": True}
        return {"title": named, **style, **options}

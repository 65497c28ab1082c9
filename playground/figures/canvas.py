"""What the figures share. They are plain dicts: `go.Figure` is too slow for a drag."""

import html
import unicodedata
from dataclasses import dataclass
from typing import Any

from engine.vocabulary import Piece
from playground.palette import Palette

Figure = dict[str, Any]
SANS = "system-ui, sans-serif"
MONO = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
CHARACTER = 7.3  # pixels across one character of MONO at 12 px


def plain(text: str) -> str:
    """`text` as text: plotly reads tags in its labels."""
    return html.escape(text, quote=False)


def columns_of(text: str) -> int:
    """Its width in monospace columns."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def fitted(text: str, columns: int) -> str:
    """`text` cut to this many monospace columns, and made plain."""
    widths = [columns_of(char) for char in text]
    if sum(widths) <= columns:
        return plain(text)
    while sum(widths) > columns - 1 and widths:
        widths.pop()
    return plain(text[: len(widths)]) + "…"


def describe(token: int, piece: Piece) -> str:
    data = piece.data[:24].hex(" ").upper() + " …" * (len(piece.data) > 24)
    return f"id {token} · {'special token' if piece.special else f'bytes {data}'}"


def blank() -> Figure:
    return {"data": [], "layout": {}}


@dataclass(frozen=True)
class Canvas:
    width: int
    colours: Palette

    def figure(self, data: list[dict[str, Any]], height: float, **layout: Any) -> Figure:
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
        return {"data": data, "layout": {**shared, **layout}}

    def axis(self, title: str = "", **options: Any) -> dict[str, Any]:
        line = self.colours.line
        named = {"text": plain(title), "standoff": 6, "font": {"size": 12}}
        style = {"gridcolor": line, "linecolor": line, "zerolinecolor": line, "fixedrange": True}
        return {"title": named, **style, **options}

    def drawing(
        self, data: list[dict[str, Any]], width: float, height: float, **layout: Any
    ) -> Figure:
        """A figure measured in pixels from the top left, so that labels can be placed exactly."""
        hidden = {"visible": False, "fixedrange": True}
        return self.figure(
            data,
            height,
            width=width,
            margin={"l": 0, "r": 0, "t": 0, "b": 0},
            xaxis={**hidden, "range": [0, width]},
            yaxis={**hidden, "range": [height, 0]},
            barmode="overlay",
            **layout,
        )


class Labels:
    """Many pieces of text as one trace of a `drawing`."""

    def __init__(self, side: str, family: str = SANS, size: float = 12) -> None:
        self.trace: dict[str, Any] = {
            "type": "scatter",
            "mode": "text",
            "meta": "labels",  # the page lays these out itself
            "textposition": f"middle {side}",
            "textfont": {"family": family, "size": size, "color": []},
            "hoverinfo": "skip",
            **{key: [] for key in ("x", "y", "text")},
        }

    def add(self, x: float, y: float, text: str, colour: str) -> None:
        """`text` must be plain already."""
        self.trace["x"].append(round(x, 1))
        self.trace["y"].append(round(y, 1))
        self.trace["text"].append(text)
        self.trace["textfont"]["color"].append(colour)


class Boxes:
    """Many rectangles as one trace of bars. One with `hover` can be pointed at and clicked."""

    def __init__(self, live: bool = False) -> None:
        self.live = live
        self.trace: dict[str, Any] = {
            "type": "bar",
            "orientation": "h",
            "textposition": "none",
            "marker": {"color": [], "line": {"width": 0}, "cornerradius": 3},
            "hoverinfo": "text" if live else "skip",
            **{key: [] for key in ("base", "x", "y", "width")},
            **({"hovertext": [], "customdata": []} if live else {}),
        }

    def add(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        colour: str,
        hover: str = "",
        action: Any = None,
    ) -> None:
        """From `x`, centred on `y`."""
        for key, value in {"base": x, "x": width, "y": y, "width": height}.items():
            self.trace[key].append(round(value, 2))
        self.trace["marker"]["color"].append(colour)
        if self.live:
            self.trace["hovertext"].append(hover)
            self.trace["customdata"].append(action)


class Lines:
    """Many polylines of one style as one trace."""

    def __init__(self, colour: str, width: float = 1, dash: str = "solid") -> None:
        line = {"color": colour, "width": width, "dash": dash, "simplify": False}
        self.trace: dict[str, Any] = {
            "type": "scatter",
            "mode": "lines",
            "line": line,
            "hoverinfo": "skip",
            "x": [],
            "y": [],
        }

    def add(self, *points: tuple[float, float]) -> None:
        self.trace["x"] += [*(round(x, 1) for x, _ in points), None]
        self.trace["y"] += [*(round(y, 1) for _, y in points), None]

    def box(self, x: float, y: float, width: float, height: float) -> None:
        top, bottom, right = y - height / 2, y + height / 2, x + width
        self.add((x, top), (right, top), (right, bottom), (x, bottom), (x, top))

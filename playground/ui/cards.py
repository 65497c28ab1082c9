"""Cards, headings and tiles."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from engine.vocabulary import Piece
from playground.ui.markup import Child, tag


def card(*children: Child, cls: str = "", **attributes: Any) -> Markup:
    return tag("div", children, cls=f"card {cls}".strip(), **attributes)


def heading(title: str, *beside: Child) -> Markup:
    return tag("div", tag("h2", title), tag("div", beside, cls="tools"), cls="heading")


def tile(value: Child, meaning: Child, definition: str | None = None) -> Markup:
    return tag("div", tag("b", value), tag("span", meaning), cls="tile", title=definition)


def table(titles: Sequence[str], rows: Sequence[Sequence[Child]]) -> Markup:
    head = tag("thead", tag("tr", [tag("th", title, scope="col") for title in titles]))
    return tag(
        "table", head, tag("tbody", [tag("tr", [tag("td", cell) for cell in row]) for row in rows])
    )


def bar(share: float, cls: str = "verify") -> Markup:
    """A track, filled to `share` in the colour of `cls`."""
    return tag("i", tag("i", cls=cls, style=f"width:{min(1, max(0, share)):.1%}"), cls="track")


def note(*children: Child) -> Markup:
    return tag("p", children, cls="note")


def stale_mark(stale: bool, again: str) -> Markup | None:
    """It dims the result that stands beside it. `again` says how to bring that up to date."""
    words = f"△ Stale: the settings have changed since this was made. {again}"
    return tag("p", words, cls="stale") if stale else None


def token(piece: Piece) -> Markup:
    """A token named within a sentence."""
    return tag("bdi", piece.label, cls="token")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"

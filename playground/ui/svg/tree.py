"""A tree of tokens: boxes from left to right, folded into bands where it is too deep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from playground.ui import svg
from playground.ui.actions import Action
from playground.ui.labels import CHARACTER, fitted
from playground.ui.markup import tag
from playground.ui.svg import arrange

_NARROWEST, _WIDEST, _EDGE = 112, 190, 6  # pixels: a column, and the figure's margin
# A box's height and the distance between rows, in pixels. The first two have two lines of text.
_ROOMY, _TIGHT, _ONE_LINE = (42, 52), (32, 37), (19, 22)
_ROOMY_ROWS, _TIGHT_ROWS = 8, 13  # the most that are drawn in each size
_INSET = 1.5  # pixels by which the selected box's own outline draws back from the ring around it


@dataclass(frozen=True)
class Look:
    cls: str  # its tone, as in "kept" or "removed", and perhaps "hollow" or "dashed"
    mark: str = ""
    weight: float = 1.2  # of the edge that leads to it


@dataclass(frozen=True)
class Box:
    key: str
    parent: int
    label: str
    detail: str  # under the label where there is room, and otherwise `brief` beside it
    brief: str
    look: Look | None  # None keeps its place and draws nothing
    tip: str = ""
    actions: Sequence[Action] = ()
    leads: bool = False  # it goes to the top of a large tree


@dataclass(frozen=True)
class _Grid:
    centres: list[tuple[float, float]]
    width: float  # of a box
    height: float
    pitch: float  # from row to row
    bands: list[float]  # the clear height over each band


def _grid(width: int, cells: Sequence[tuple[int, float]], widest: int, tight: bool) -> _Grid:
    depths, rows = zip(*cells, strict=True)
    room = max(width, 3 * _NARROWEST) - 2 * _EDGE
    columns = min(max(depths) + 1, max(3, room // _NARROWEST))
    if max(map(depths.count, range(columns, max(depths) + 1, columns)), default=0) > 2:
        # Many edges into a band could not be told apart, so such a tree scrolls instead.
        columns = max(depths) + 1
        room = columns * _NARROWEST
    spans: dict[int, list[float]] = {}
    for depth, row in zip(depths, rows, strict=True):
        spans.setdefault(depth // columns, []).append(row)
    shifts, total = {}, 0.0
    for band, own in sorted(spans.items()):
        shifts[band] = total - min(own)
        total += max(own) - min(own) + 1.4
    size, most_rows = (_TIGHT, _TIGHT_ROWS) if tight else (_ROOMY, _ROOMY_ROWS)
    height, pitch = size if total < most_rows + 1 else _ONE_LINE
    gap = 38 if room / columns > 135 else 22
    step = min(widest, (room + gap - 2 * _EDGE) / columns)
    centres = [
        (
            2 * _EDGE + depth % columns * step + (step - gap) / 2,
            _EDGE + height / 2 + (row + shifts[depth // columns]) * pitch,
        )
        for depth, row in zip(depths, rows, strict=True)
    ]
    bands = [_EDGE + height / 2 + (shifts[b] + min(spans[b]) - 0.7) * pitch for b in spans]
    return _Grid(centres, step - gap, height, pitch, bands)


def _edge(grid: _Grid, parent: int, child: int) -> list[svg.Point]:
    (x0, y0), (x1, y1) = grid.centres[parent], grid.centres[child]
    start, end = x0 + grid.width / 2, x1 - grid.width / 2
    if end < start:  # on to the next band, as a line of text wraps
        between, out, back = max(top for top in grid.bands if top < y1), start + _EDGE, end - _EDGE
        return [(start, y0), (out, y0), (out, between), (back, between), (back, y1), (end, y1)]
    shares = [n / 10 for n in range(11)]
    return [(start + (end - start) * t, y0 + (y1 - y0) * t * t * (3 - 2 * t)) for t in shares]


def _words(box: Box, mark: str, width: float, height: float) -> list[Markup]:
    text, room = f"{mark} {box.label}".strip(), int((width - 6) / CHARACTER)
    if height > 20:
        detail = box.detail if 5.8 * len(box.detail) < width else box.brief
        return [
            svg.text(0, -0.2 * height, fitted(text, room), "mono bold middle"),
            svg.text(0, 0.25 * height, fitted(detail, 40), "small muted middle"),
        ]
    # The token comes first: its figure stays only if both fit.
    both = CHARACTER * len(text) + 6.5 * len(box.brief) + 12 < width
    return [
        svg.text(3 - width / 2, 0, fitted(text, room), "mono"),
        svg.text(width / 2 - 3, 0, fitted(box.brief, 12) if both else "", "small muted end"),
    ]


def tree(
    room: int,
    boxes: Sequence[Box],
    selected: int | None,
    cells: Sequence[tuple[int, float]] | None = None,
    widest: int = _WIDEST,
    tight: bool = False,
    **attributes: Any,
) -> Markup:
    """Pointing at a box lights its ancestors, and the items with its key in other drawings.

    `cells` give each box its column and row, and then there may be several roots. `tight` makes
    the boxes lower, so that a tree with more rows still has a figure under every token.
    """
    if cells is None:
        parents, first = [b.parent for b in boxes], {i for i, b in enumerate(boxes) if b.leads}
        cells = list(zip(arrange.depths(parents), arrange.rows(parents, first), strict=True))
    grid = _grid(room, cells, widest, tight)
    width, height, edges, nodes = grid.width, grid.height, [], []
    for index, (box, (x, y)) in enumerate(zip(boxes, grid.centres, strict=True)):
        if (look := box.look) is None:
            continue
        if box.parent >= 0:
            points, weight = _edge(grid, box.parent, index), f"stroke-width:{look.weight:.1f}"
            edges.append(svg.line(points, look.cls, f"to {box.key}", style=weight))
        inset = _INSET if index == selected else 0
        node = svg.item(
            box.key,
            box.tip or box.label,
            svg.box(inset - width / 2, 0, width - 2 * inset, height - 2 * inset, "frame"),
            svg.box(-width / 2 - 2, 0, width + 4, height + 4, "ring"),
            _words(box, look.mark, width, height),
            actions=box.actions,
            cls=f"{look.cls} selected" if index == selected else look.cls,
            style=svg.at(x, y),
            data_parent=boxes[box.parent].key if box.parent >= 0 else None,
        )
        nodes.append(node)
    right = max(x for x, _ in grid.centres) + width / 2 + 2 * _EDGE
    bottom = max(y for _, y in grid.centres) + height / 2 + _EDGE
    return svg.drawing(max(right, room), bottom, tag("g", edges), tag("g", nodes), **attributes)

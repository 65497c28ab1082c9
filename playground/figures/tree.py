"""A tree of tokens: boxes from left to right, folded into bands where it is too deep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from playground.figures import arrange
from playground.figures.canvas import CHARACTER, MONO, Boxes, Canvas, Figure, Labels, Lines, fitted

_NARROWEST, _WIDEST, _EDGE = 112, 190, 6  # pixels: a column, and the figure's margin
_ROOMY_ROWS = 8


@dataclass(frozen=True)
class Look:
    line: str
    fill: str
    mark: str = ""
    dash: str = "solid"
    weight: float = 1.2  # of the edge that leads to it


@dataclass(frozen=True)
class Box:
    parent: int
    label: str
    detail: str  # under the label where there is room, and otherwise `brief` beside it
    brief: str
    look: Look | None  # None keeps its place and draws nothing
    hover: str = ""
    action: dict[str, Any] | None = None
    leads: bool = False  # it goes to the top of a large tree


@dataclass(frozen=True)
class _Grid:
    centres: list[tuple[float, float]]
    width: float  # of a box
    height: float
    pitch: float  # from row to row
    bands: list[float]  # the clear height over each band


def _grid(canvas: Canvas, cells: Sequence[tuple[int, float]], widest: int) -> _Grid:
    depths, rows = zip(*cells, strict=True)
    room = max(canvas.width, 3 * _NARROWEST) - 2 * _EDGE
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
    height, pitch = (42, 52) if total < _ROOMY_ROWS + 1 else (19, 22)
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


def _edge(grid: _Grid, parent: int, child: int) -> list[tuple[float, float]]:
    (x0, y0), (x1, y1) = grid.centres[parent], grid.centres[child]
    start, end = x0 + grid.width / 2, x1 - grid.width / 2
    if end < start:  # on to the next band, as a line of text wraps
        between, out, back = max(top for top in grid.bands if top < y1), start + _EDGE, end - _EDGE
        return [(start, y0), (out, y0), (out, between), (back, between), (back, y1), (end, y1)]
    shares = [n / 10 for n in range(11)]
    return [(start + (end - start) * t, y0 + (y1 - y0) * t * t * (3 - 2 * t)) for t in shares]


def tree_figure(
    canvas: Canvas,
    boxes: Sequence[Box],
    selected: int | None,
    cells: Sequence[tuple[int, float]] | None = None,
    widest: int = _WIDEST,
) -> Figure:
    """Hovering box i lights its ancestors, and whatever other figures offer under the key i.

    `cells` give each box its column and row, and then there may be several roots.
    """
    if cells is None:
        parents, first = [b.parent for b in boxes], {i for i, b in enumerate(boxes) if b.leads}
        cells = list(zip(arrange.depths(parents), arrange.rows(parents, first), strict=True))
    colours, grid = canvas.colours, _grid(canvas, cells, widest)
    width, height = grid.width, grid.height
    fills, ring = Boxes(live=True), Lines(colours.ink, 2)
    edges: dict[Look, Lines] = {}
    frames: dict[Look, Lines] = {}
    names, details = (
        Labels("center" if height > 20 else "right", MONO),
        Labels("center" if height > 20 else "left", size=11),
    )
    lights: dict[int, list[list[float]]] = {}
    for index, (box, (x, y)) in enumerate(zip(boxes, grid.centres, strict=True)):
        if (look := box.look) is None:
            continue
        left = x - width / 2
        lights[index] = [
            *lights.get(box.parent, []),
            [left, y - height / 2, width, height],
        ]
        fills.add(
            left, y, width, height, look.fill, box.hover, {**(box.action or {}), "light": index}
        )
        frames.setdefault(look, Lines(look.line, 1.2, look.dash)).box(left, y, width, height)
        if box.parent >= 0:
            edges.setdefault(look, Lines(look.line, look.weight, look.dash)).add(
                *_edge(grid, box.parent, index)
            )
        if index == selected:
            ring.box(left - 2, y, width + 4, height + 4)
        text = f"{look.mark} {box.label}".strip()
        if height > 20:
            names.add(x, y - 8, f"<b>{fitted(text, int((width - 6) / CHARACTER))}</b>", colours.ink)
            detail = box.detail if 5.8 * len(box.detail) < width else box.brief
            details.add(x, y + 10, fitted(detail, 40), colours.muted)
        else:  # the token comes first: its figure stays only if both fit
            both = CHARACTER * len(text) + 6.5 * len(box.brief) + 12 < width
            names.add(left + 3, y, fitted(text, int((width - 6) / CHARACTER)), colours.ink)
            details.add(left + width - 3, y, fitted(box.brief, 12) if both else "", colours.muted)
    layers: list[Lines | Boxes | Labels] = [
        *edges.values(),
        fills,
        *frames.values(),
        ring,
        names,
        details,
    ]
    right = max(x for x, _ in grid.centres) + width / 2 + 2 * _EDGE
    bottom = max(y for _, y in grid.centres) + height / 2 + _EDGE
    traces = [layer.trace for layer in layers]
    return canvas.drawing(traces, max(right, canvas.width), bottom, meta={"lights": lights})

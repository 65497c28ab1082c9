"""An automaton, with the path so far and the edges that one token crosses."""

import itertools
import math

from markupsafe import Markup

from engine.constraints import Diagram, Edge
from playground.features.constrain.layers import Point
from playground.features.constrain.rows import (
    LABEL,
    LINE,
    LOOP,
    MARGIN,
    Progress,
    Row,
    loop_lines,
    wrapped,
)
from playground.ui import svg
from playground.ui.labels import CHARACTER, columns_of
from playground.ui.markup import Child, tag

_ARROWHEAD = ((2, 0), (-7, 4.5), (-7, -4.5))  # pointing right
_RADIUS, _BETWEEN_ROWS = 14, 6


def _window(edge: Edge, focus: int) -> list[tuple[int, str]]:
    """The parts of a label that fit, by their index, around `focus`; -1 marks an ellipsis."""
    if len(edge.parts) == 1:
        return [(0, edge.label if len(edge.label) <= LABEL + 6 else edge.label[: LABEL + 5] + "…")]
    if len(edge.label) <= LABEL:
        return list(enumerate(edge.parts))
    first = max(0, min(focus - LABEL // 3, len(edge.parts) - LABEL * 2 // 3))
    parts = list(enumerate(edge.parts))[first:][: LABEL * 2 // 3]
    return [(-1, "…")] * (first > 0) + parts + [(-1, "…")] * (parts[-1][0] < len(edge.parts) - 1)


def _smooth(route: list[Point], flat: float, label: Point) -> list[Point]:
    """Level under the label, curved elsewhere, and clear of the two circles."""
    sign = math.copysign(1, route[-1][0] - route[0][0])
    knots = [
        p
        for x, y in route
        for p in ([(x - sign * flat, y), (x + sign * flat, y)] if (x, y) == label else [(x, y)])
    ]
    shares = [n / 16 for n in range(17)]
    points = [
        (
            x0 + (x1 - x0) * t,
            y0 + (y1 - y0) * (t * t * (3 - 2 * t) if 0 < n < len(knots) - 2 else t),
        )
        for n, ((x0, y0), (x1, y1)) in enumerate(itertools.pairwise(knots))
        for t in shares
    ]
    return [
        p
        for p in dict.fromkeys(points)
        if min(math.dist(p, end) for end in (route[0], route[-1])) > _RADIUS
    ]


def automaton_drawing(room: int, diagram: Diagram, progress: Progress, nodes: set[int]) -> Markup:
    is_whole = len(nodes) == len(diagram)
    rows = wrapped(room - 2 * MARGIN, diagram) if is_whole else [Row.of(diagram, nodes)]
    width = max(room, *(row.layout.width + 2 * MARGIN for row in rows))
    left = (width - max(row.layout.width for row in rows)) / 2
    lines, states, words, places, top = [], [], [], {}, float(_BETWEEN_ROWS)
    for row in rows:
        row_lines, row_words = _edges(row, progress, (left, top))
        lines += row_lines
        words += row_words
        for node, (x, y) in row.layout.nodes.items():
            places[node] = at = (left + x, top + y)
            is_repeated = node == row.last
            states.append(
                _continued(node, at) if is_repeated else _state(diagram, progress, nodes, node, at)
            )
        top += row.layout.height + _BETWEEN_ROWS
    here = progress.before
    focus = places[diagram.edges[here.along[0]].source if here.along else here.node or 0]
    layers = (tag("g", layer) for layer in (lines, states, words))
    return svg.drawing(width, top, layers, data_focus=[round(each) for each in focus])


def _edges(row: Row, progress: Progress, corner: Point) -> tuple[list[Markup], list[Markup]]:
    """The lines and the labels of a row whose top left is at `corner`."""

    def pixel(point: Point) -> Point:
        return corner[0] + point[0], corner[1] + point[1]

    lines, words, links = [], [], iter(row.layout.routes)
    for number, edge in row.edges.items():
        style, label, offset = _edge_look(number, edge, progress)
        behind: list[Point] = []
        if edge.source == edge.target:
            x, y = pixel(row.layout.nodes[edge.source])
            turns = [math.pi * n / 12 for n in range(-3, 16)]
            points = [(x - 11 * math.cos(turn), y - 24 - 14 * math.sin(turn)) for turn in turns]
            for up, line in enumerate(reversed(loop_lines(edge))):
                label = tag("tspan", line, cls="now") if "now" in style else line
                height = y - LOOP - LINE * (up + 0.5)
                words.append(_keyed(f"loop {number} {up}", x, height, label, "mono middle haloed"))
        else:
            link = next(links)
            x, y = pixel(row.layout.labels[link])
            points = _smooth([*map(pixel, row.layout.routes[link])], link[2] / 2 - 4, (x, y))
            words.append(_keyed(f"label {number}", x, y - 11, label, "mono middle haloed"))
            if offset is not None:
                words.append(_keyed("within", x + offset, y + 9, "▲", "small middle now"))
                words.append(_keyed("here", x + offset, y + 23, "here", "small middle now"))
                behind, points = _split(points, x + offset)
        if behind:
            # The text stands within this edge, and only the part behind it is the path so far.
            lines.append(svg.line(behind, "accepted past", f"behind {number}"))
            style = style if "now" in style else "rest"
        lines += [svg.line(points, style, f"edge {number}"), _arrowhead(number, points, style)]
    return lines, words


def _split(points: list[Point], x: float) -> tuple[list[Point], list[Point]]:
    """A line up to where it reaches `x`, and from there on."""
    for index, ((x0, y0), (x1, y1)) in enumerate(itertools.pairwise(points), 1):
        if min(x0, x1) <= x < max(x0, x1):
            cut = x, y0 + (y1 - y0) * (x - x0) / (x1 - x0)
            return [*points[:index], cut], [cut, *points[index:]]
    return [], points


def _keyed(key: str, x: float, y: float, words: Child, cls: str) -> Markup:
    return tag("text", words, cls=cls, style=svg.at(x, y), data_key=key)


def _edge_look(number: int, edge: Edge, progress: Progress) -> tuple[str, Child, float | None]:
    """Its class, its label, and how far from the label's middle the text stands, if it does."""
    along = progress.before.along
    inside = along[1] if along and along[0] == number else None
    crossed = sorted(part for own, part in progress.crossed if own == number)
    taken = any(own == number for own, _ in progress.past)
    window = _window(edge, inside or (crossed[0] if crossed else 0))
    label = [tag("tspan", text, cls="now") if part in crossed else text for part, text in window]
    offset = None
    if inside is not None:
        widths = [columns_of(text) for _, text in window]
        done = sum(widths[: [part for part, _ in window].index(inside)])
        offset = CHARACTER * (done - sum(widths) / 2) if len(edge.parts) > 1 else 0.0
    return "kept now" if crossed else "accepted past" if taken else "rest", label, offset


def _arrowhead(number: int, points: list[Point], style: str) -> Markup:
    (x0, y0), (x1, y1) = points[max(0, len(points) - 3)], points[-1]
    angle = math.atan2(y1 - y0, x1 - x0)
    cos, sin = math.cos(angle), math.sin(angle)
    corners = [(x1 + x * cos - y * sin, y1 + x * sin + y * cos) for x, y in _ARROWHEAD]
    return svg.line(corners, f"head {style}", f"> {number}")


def _state(diagram: Diagram, progress: Progress, shown: set[int], node: int, at: Point) -> Markup:
    here, edges = progress.before, diagram.edges
    ends = {edges[n].target for n, part in progress.past if part == len(edges[n].parts) - 1}
    leaving = [edge for edge in edges if edge.source == node]
    hidden = sum(edge.target not in shown for edge in leaving)
    said = "start" if node == 0 and not here.along else ""
    if node == here.node:
        said = "here"
    elif node in diagram.finals:
        said = "may stop"
    elif hidden:
        said = f"+{hidden} more"
    visited = "accepted" if node == 0 or node in ends else "rest hollow"
    ways = [f"{edge.label[:60]} → {edge.target}" for edge in leaving[:16]]
    return svg.item(
        f"state {node}",
        "\n".join([f"State {node}", *ways]),
        tag("circle", r=_RADIUS, cls="frame"),
        tag("circle", r=_RADIUS - 3.5, cls="final") if node in diagram.finals else None,
        svg.text(0, 0, str(node) if node < 1000 else "…", "bold middle number"),
        svg.text(0, 24, said, "small middle haloed " + ("now" if node == here.node else "muted")),
        cls="state kept here" if node == here.node else f"state {visited}",
        style=svg.at(*at),
    )


def _continued(node: int, at: Point) -> Markup:
    return svg.item(
        f"to state {node}",
        f"State {node}, with which the next row starts",
        tag("circle", r=_RADIUS, cls="frame"),
        svg.text(0, 0, str(node), "middle muted"),
        svg.text(0, 24, "next row", "small middle muted"),
        cls="rest hollow dashed",
        style=svg.at(*at),
    )

"""An automaton, with the path so far and the edges that one token crosses."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

from markupsafe import Markup

from engine.constraints import Diagram, Edge, Walk
from playground.features.constrain.layers import NODE, Layout, Point, layered
from playground.ui import svg
from playground.ui.labels import CHARACTER, columns_of
from playground.ui.markup import Child, tag

MOST_NODES = 60  # that are ever drawn at once
_ARROWHEAD = ((2, 0), (-7, 4.5), (-7, -4.5))  # pointing right
_NEAR_NODES, _NEAR_EDGES, _LABEL = 20, 30, 26
_MARGIN, _RADIUS = 34, 14


@dataclass(frozen=True)
class Progress:
    """`before` leads up to a token, and `after` through it."""

    before: Walk
    after: Walk

    @property
    def past(self) -> set[tuple[int, int]]:
        return set(filter(None, self.before.steps))

    @property
    def crossed(self) -> set[tuple[int, int]]:
        return set(filter(None, self.after.steps[len(self.before.steps) :]))


def _window(edge: Edge, focus: int) -> list[tuple[int, str]]:
    """The parts of a label that fit, by their index, around `focus`; -1 marks an ellipsis."""
    if len(edge.parts) == 1:
        return [
            (0, edge.label if len(edge.label) <= _LABEL + 6 else edge.label[: _LABEL + 5] + "…")
        ]
    if len(edge.label) <= _LABEL:
        return list(enumerate(edge.parts))
    first = max(0, min(focus - _LABEL // 3, len(edge.parts) - _LABEL * 2 // 3))
    parts = list(enumerate(edge.parts))[first:][: _LABEL * 2 // 3]
    return [(-1, "…")] * (first > 0) + parts + [(-1, "…")] * (parts[-1][0] < len(edge.parts) - 1)


def _width(edge: Edge) -> float:
    """Whatever part is on show, so that stepping moves nothing."""
    return (
        CHARACTER
        * min(columns_of(edge.label), (_LABEL + 6) * columns_of(edge.label) / len(edge.label))
        + 10
    )


def _layout(diagram: Diagram, nodes: set[int]) -> Layout:
    edges = [edge for edge in diagram.edges if {edge.source, edge.target} <= nodes]
    loops: dict[int, float] = defaultdict(float)
    for edge in edges:
        loops[edge.source] += _width(edge) * (edge.source == edge.target)
    # A loop's label stands over its node, and may reach over the labels on either side.
    sized = tuple((node, max(NODE, loops[node] - 50)) for node in sorted(nodes))
    links = [
        (e.source, e.target, _width(e) + n / 1e6)
        for n, e in enumerate(edges)
        if e.source != e.target
    ]
    return layered(sized, tuple(links))


def neighbourhood(width: int, diagram: Diagram, progress: Progress, whole: bool) -> set[int]:
    """All nodes where they fit or are asked for, and otherwise as many near this token as fit."""
    room, everything = width - 2 * _MARGIN, set(range(len(diagram)))
    if len(diagram) <= MOST_NODES and len(diagram.edges) <= 3 * MOST_NODES:
        small = len(diagram) <= _NEAR_NODES and len(diagram.edges) <= _NEAR_EDGES
        if whole or (small and _layout(diagram, everything).width <= room):
            return everything
    before, near = progress.before, defaultdict(list)
    touched = [before.along] if before.along else []
    touched += filter(None, progress.after.steps[len(before.steps) :])
    ends = [
        end
        for edge, _ in touched
        for end in (diagram.edges[edge].source, diagram.edges[edge].target)
    ]
    order = list(dict.fromkeys(ends or [before.node or 0]))[:_NEAR_NODES]
    least, taken = len(order), {edge for edge, _ in progress.past}
    for number, edge in enumerate(diagram.edges):
        near[edge.source].append(edge.target)
        near[edge.target].insert(0 if number in taken else len(near[edge.target]), edge.source)
    for node in order:
        order += [other for other in dict.fromkeys(near[node][:8]) if other not in order][
            : _NEAR_NODES - len(order)
        ]
    for count in range(len(order), least, -1):
        nodes = set(order[:count])
        edges = sum({edge.source, edge.target} <= nodes for edge in diagram.edges)
        if edges <= _NEAR_EDGES and _layout(diagram, nodes).width <= room:
            return nodes
    return set(order[:least])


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
    layout = _layout(diagram, nodes)
    edges = {n: e for n, e in enumerate(diagram.edges) if {e.source, e.target} <= nodes}
    loops = {n: edge for n, edge in edges.items() if edge.source == edge.target}
    rows = [y for route in layout.routes.values() for _, y in route] or [0]
    pitch, top = (72, 60) if loops else (50, 26)
    left = max(_MARGIN, (room - layout.width) / 2)

    def pixel(point: Point) -> Point:
        return left + point[0], top + (point[1] - min(rows)) * pitch

    lines, words, links = [], [], iter(layout.routes)
    loop_labels: dict[int, list[Child]] = defaultdict(list)
    for number, edge in edges.items():
        style, label, offset = _edge_look(number, edge, progress)
        if number in loops:
            x, y = pixel(layout.nodes[edge.source])
            turns = [math.pi * n / 12 for n in range(-3, 16)]
            points = [(x - 11 * math.cos(turn), y - 24 - 14 * math.sin(turn)) for turn in turns]
            loop_labels[edge.source] += ["  " if edge.source in loop_labels else "", label]
        else:
            link = next(links)
            x, y = pixel(layout.labels[link])
            points = _smooth([*map(pixel, layout.routes[link])], link[2] / 2 - 4, (x, y))
            words.append(_keyed(f"label {number}", x, y - 11, label, "mono middle haloed"))
            if offset is not None:
                words.append(_keyed("within", x + offset, y + 9, "▲", "small middle now"))
                words.append(_keyed("here", x + offset, y + 22, "here", "small middle now"))
        lines += [svg.line(points, style, f"edge {number}"), _arrowhead(number, points, style)]
    states = [_state(diagram, progress, nodes, n, pixel(layout.nodes[n])) for n in sorted(nodes)]
    width, height = max(room, layout.width + 2 * _MARGIN), pixel((0, max(rows)))[1] + 34
    for node, own_labels in loop_labels.items():
        x, y = pixel(layout.nodes[node])
        words.append(_keyed(f"loops {node}", x, y - 48, own_labels, "mono middle haloed"))
        width = max(width, x + sum(_width(e) for e in loops.values() if e.source == node) / 2)
    here = progress.before
    focus = layout.nodes[diagram.edges[here.along[0]].source if here.along else here.node or 0]
    layers = (tag("g", layer) for layer in (lines, states, words))
    return svg.drawing(width, height, layers, data_focus=[round(each) for each in pixel(focus)])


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
        offset = CHARACTER * (done - sum(widths) / 2)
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
        svg.text(0, 24, said, "small middle " + ("now" if node == here.node else "muted")),
        cls="state kept here" if node == here.node else f"state {visited}",
        style=svg.at(*at),
    )

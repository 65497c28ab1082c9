"""An automaton, with the path so far and the edges that one token crosses."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from engine.constraints import Diagram, Edge, Walk
from playground.figures.canvas import (
    CHARACTER,
    MONO,
    Canvas,
    Figure,
    Labels,
    Lines,
    columns_of,
    plain,
)
from playground.figures.layers import NODE, Layout, Link, Point, layered

MOST_NODES = 60  # that are ever drawn at once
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


def neighbourhood(canvas: Canvas, diagram: Diagram, progress: Progress, whole: bool) -> set[int]:
    """All nodes where they fit or are asked for, and otherwise as many near this token as fit."""
    room, everything = canvas.width - 2 * _MARGIN, set(range(len(diagram)))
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


def automaton_figure(
    canvas: Canvas, diagram: Diagram, progress: Progress, nodes: set[int]
) -> Figure:
    colours, layout = canvas.colours, _layout(diagram, nodes)
    edges = [
        (n, edge) for n, edge in enumerate(diagram.edges) if {edge.source, edge.target} <= nodes
    ]
    looped = {edge.source for _, edge in edges if edge.source == edge.target}
    rows = [y for route in layout.routes.values() for _, y in route] or [0]
    pitch, top = (72, 60) if looped else (50, 26)
    left = max(_MARGIN, (canvas.width - layout.width) / 2)

    def pixel(point: Point) -> Point:
        return left + point[0], top + (point[1] - min(rows)) * pitch

    past, crossed, here = progress.past, progress.crossed, progress.before
    styles = {
        "now": Lines(colours.kept, 3.5),
        "past": Lines(colours.accepted, 2.2),
        "": Lines(colours.rest, 1.2),
    }
    words, notes, heads = (
        Labels("center", MONO),
        Labels("center", size=11),
        _markers("triangle-right", 9),
    )
    heads["marker"]["angle"] = []
    links = iter(layout.routes)
    loop_labels: dict[int, list[str]] = defaultdict(list)
    for number, edge in edges:
        inside = here.along[1] if here.along and here.along[0] == number else None
        now = sorted(part for own, part in crossed if own == number)
        style = "now" if now else "past" if any(own == number for own, _ in past) else ""
        window, label = _window(edge, inside or (now[0] if now else 0)), ""
        for part, text in window:
            mark = (
                "<b><span "
                f'style="color:{colours.kept};text-decoration:underline">{plain(text)}</span></b>'
            )
            label += mark if part in now else plain(text)
        if edge.source == edge.target:
            x, y = pixel(layout.nodes[edge.source])
            turns = [math.pi * n / 12 for n in range(-3, 16)]
            points = [(x - 11 * math.cos(turn), y - 24 - 14 * math.sin(turn)) for turn in turns]
            loop_labels[edge.source].append(label)
        else:
            link: Link = next(links)
            x, y = pixel(layout.labels[link])
            points = _smooth([*map(pixel, layout.routes[link])], link[2] / 2 - 4, (x, y))
            words.add(x, y - 11, label, colours.ink)
            if inside is not None:
                done = sum(
                    columns_of(text)
                    for part, text in window[: [p for p, _ in window].index(inside)]
                )
                notes.add(
                    x + CHARACTER * (done - sum(columns_of(t) for _, t in window) / 2),
                    y + 16,
                    "▲<br>here",
                    colours.kept,
                )
        styles[style].add(*points)
        (x0, y0), (x1, y1) = points[max(0, len(points) - 3)], points[-1]
        heading = math.atan2(y1 - y0, x1 - x0)
        _mark(
            heads,
            (x1 - 3 * math.cos(heading), y1 - 3 * math.sin(heading)),
            styles[style].trace["line"]["color"],
        )
        heads["marker"]["angle"].append(round(math.degrees(heading)))

    circles, rings, numbers = (
        _markers("circle", 2 * _RADIUS),
        _markers("circle-open", 2 * _RADIUS - 7),
        Labels("center"),
    )
    circles.update(hoverinfo="text", hovertext=[])
    circles["marker"]["line"] = {"width": 1.8, "color": []}
    visited = {
        0,
        *(
            diagram.edges[edge].target
            for edge, part in past
            if part == len(diagram.edges[edge].parts) - 1
        ),
    }
    for node in sorted(nodes):
        (x, y), current = pixel(layout.nodes[node]), node == here.node
        line, fill = (
            (colours.kept,) * 2
            if current
            else (colours.accepted, colours.accepted_wash)
            if node in visited
            else (colours.rest, colours.card)
        )
        _mark(circles, (x, y), fill)
        circles["marker"]["line"]["color"].append(line)
        leaving = [edge for edge in diagram.edges if edge.source == node]
        ways = [f"{plain(edge.label[:60])} → {edge.target}" for edge in leaving[:16]]
        circles["hovertext"].append("<br>".join([f"<b>State {node}</b>", *ways]))
        numbers.add(
            x, y, f"<b>{node}</b>" if node < 1000 else "…", colours.card if current else colours.ink
        )
        if node in diagram.finals:
            _mark(rings, (x, y), colours.card if current else line)
        hidden = sum(edge.target not in nodes for edge in leaving)
        said = (
            "here"
            if current
            else "may stop"
            if node in diagram.finals
            else f"+{hidden} more"
            if hidden
            else "start" * (node == 0 and not here.along)
        )
        notes.add(x, y + 24, said, colours.kept if current else colours.muted)
        words.add(x, y - 48, "  ".join(loop_labels[node]), colours.ink)
    traces = [
        *(each.trace for each in reversed(styles.values())),
        heads,
        circles,
        rings,
        numbers.trace,
        words.trace,
        notes.trace,
    ]
    width, height = max(canvas.width, layout.width + 2 * _MARGIN), pixel((0, max(rows)))[1] + 34
    for node in looped:
        reach = sum(_width(edge) for _, edge in edges if edge.source == edge.target == node) / 2
        width = max(width, pixel(layout.nodes[node])[0] + reach)
    focus = pixel(
        layout.nodes[diagram.edges[here.along[0]].source if here.along else here.node or 0]
    )
    return canvas.drawing(traces, width, height, meta={"focus": focus})


def _markers(symbol: str, size: float) -> dict[str, Any]:
    marker = {"symbol": symbol, "size": size, "color": []}
    return {
        "type": "scatter",
        "mode": "markers",
        "marker": marker,
        "hoverinfo": "skip",
        "x": [],
        "y": [],
    }


def _mark(trace: dict[str, Any], point: Point, colour: str) -> None:
    trace["x"].append(round(point[0], 1))
    trace["y"].append(round(point[1], 1))
    trace["marker"]["color"].append(colour)

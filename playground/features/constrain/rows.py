"""Which of an automaton's nodes are drawn, and how they are broken into rows that fit."""

from collections import defaultdict
from dataclasses import dataclass

from engine.constraints import Diagram, Edge, Walk
from playground.features.constrain.layers import NODE, Layout, layered
from playground.ui.labels import CHARACTER, columns_of, fitted

MOST_NODES = 60  # that are ever drawn at once
MARGIN, LABEL = 14, 26  # pixels beside a row, and the columns of a label
LOOP, LINE = 42, 14  # pixels from a node's centre up to its loop's label, and for each line of that
_NEAR_NODES, _NEAR_EDGES = 20, 30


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


def _width(edge: Edge) -> float:
    """Whatever part is on show, so that stepping moves nothing."""
    columns = columns_of(edge.label)
    return CHARACTER * min(columns, (LABEL + 6) * columns / len(edge.label)) + 10


def loop_lines(edge: Edge) -> list[str]:
    """A loop's label stands over its node, where two short lines take less room than one."""
    label = fitted(edge.label, LABEL + 6)
    head, words, rest = label.partition("any except ")
    return [head + words.strip(), rest] if words and len(label) > LABEL // 2 else [label]


@dataclass(frozen=True)
class Row:
    """Some nodes side by side. The next row goes on from `last`, and draws its loop."""

    edges: dict[int, Edge]  # by their numbers in the diagram
    layout: Layout  # its links are the edges that are no loops, in their order
    last: int | None

    @classmethod
    def of(cls, diagram: Diagram, nodes: set[int], last: int | None = None) -> "Row":
        edges = {
            number: edge
            for number, edge in enumerate(diagram.edges)
            if {edge.source, edge.target} <= nodes and not edge.source == edge.target == last
        }
        sizes = dict.fromkeys(sorted(nodes), (float(NODE), NODE / 2 + 2))
        links = []
        for number, edge in edges.items():
            if edge.source == edge.target:
                lines = loop_lines(edge)
                width = max(NODE, CHARACTER * max(map(columns_of, lines)) + 4)
                sizes[edge.source] = (width, LOOP + LINE * len(lines))
            else:  # the fraction keeps two links with the same ends and width apart
                links.append((edge.source, edge.target, _width(edge) + number / 1e6))
        layout = layered(tuple((node, *size) for node, size in sizes.items()), tuple(links))
        return cls(edges, layout, last)


def wrapped(room: float, diagram: Diagram) -> list[Row]:
    """All nodes, in rows that break like lines of text, at nodes that no edge passes by."""
    neighbours = defaultdict(set)
    for edge in diagram.edges:
        neighbours[edge.source].add(edge.target)
        neighbours[edge.target].add(edge.source)

    def up_to(last: int) -> set[int]:
        """What is left, from its first node on, without going through `last`."""
        found, waiting = {min(left), last}, [min(left)]
        while waiting:
            new = neighbours[waiting.pop()] & left - found
            found |= new
            waiting += new
        return found

    rows, left = [], set(range(len(diagram)))
    while (rest := Row.of(diagram, left)).layout.width > room:
        breaks = [(nodes, last) for last in sorted(left)[1:] if (nodes := up_to(last)) != left]
        best = None
        for nodes, last in sorted(breaks, key=lambda each: len(each[0])):
            row = Row.of(diagram, nodes, last)
            if best and row.layout.width > room:
                break
            best = row
        if best is None:
            break
        rows.append(best)
        left -= best.layout.nodes.keys() - {best.last}
    return [*rows, rest]


def neighbourhood(width: int, diagram: Diagram, progress: Progress, whole: bool) -> set[int]:
    """All nodes where they fit or are asked for, and otherwise as many near this token as fit."""
    room, everything = width - 2 * MARGIN, set(range(len(diagram)))
    if len(diagram) <= MOST_NODES and len(diagram.edges) <= 3 * MOST_NODES:
        small = len(diagram) <= _NEAR_NODES and len(diagram.edges) <= _NEAR_EDGES
        if whole or (small and all(row.layout.width <= room for row in wrapped(room, diagram))):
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
        if edges <= _NEAR_EDGES and Row.of(diagram, nodes).layout.width <= room:
            return nodes
    return set(order[:least])

"""Places for an automaton's nodes and labels, from a layered graph layout (Sugiyama's)."""

import functools
from collections import defaultdict
from dataclasses import dataclass

from fast_sugiyama import from_edges

Point = tuple[float, float]
Node = tuple[int, float, float]  # its number, its width, and how far it reaches above its centre
Link = tuple[int, int, float]  # source, target and the width of its label
NODE, _GAP = 30, 10  # pixels across a node, and between layers
# How far things reach from their line. Under a node or a label there may be the word "here".
_ABOVE_LABEL, _BELOW, _BEND, _ROW = 20, 31, 6, 44


@dataclass(frozen=True)
class Layout:
    """In pixels from the top left. A route's `labels` point is one of its own."""

    nodes: dict[int, Point]
    routes: dict[Link, list[Point]]
    labels: dict[Link, Point]
    width: float
    height: float


@functools.lru_cache(256)
def layered(nodes: tuple[Node, ...], links: tuple[Link, ...]) -> Layout:
    """Each label is a vertex too, so that nothing overlaps it."""
    vertex = {node: index for index, (node, _, _) in enumerate(nodes)}
    widths = dict(enumerate(width for _, width, _ in nodes))
    above = dict(enumerate(height for _, _, height in nodes))
    backwards, halves = _backwards(list(vertex), links), {}
    for link in links:
        first, last = (vertex[end] for end in (link[1::-1] if link in backwards else link[:2]))
        halves[link] = (first, len(widths), last)
        widths[len(above)], above[len(above)] = link[2], _ABOVE_LABEL
    if not links:
        node, width, height = nodes[0]
        return Layout({node: (width / 2, height)}, {}, {}, width, height + _BELOW)
    pairs = [pair for a, label, b in halves.values() for pair in ((a, label), (label, b))]
    ((positions, _, _, drawn), *_) = from_edges(pairs, vertex_spacing=1, dummy_vertices=True)
    place, onward = {int(each): point for each, point in positions}, defaultdict(list)
    for a, b in drawn or pairs:
        onward[int(a)].append(int(b))

    def through(a: int, b: int) -> list[int]:
        """The vertices after `a` up to `b`: the library adds one for each layer that is crossed."""
        for way in ([each] for each in onward[a]):
            while way[-1] not in widths:
                way.append(onward[way[-1]][0])
            if way[-1] == b:
                return way
        return [b]

    levels = sorted(
        {y for _, y in place.values()}, reverse=place[pairs[0][0]][1] > place[pairs[0][1]][1]
    )
    centres, right = {}, 0.0
    for level in levels:
        width = max(widths.get(each, 0) for each, (_, y) in place.items() if y == level)
        centres[level], right = right + width / 2, right + width + _GAP
    rows, height = _rows(place, above)
    at = {each: (centres[y], rows[x]) for each, (x, y) in place.items()}
    routes = {}
    for link, (a, label, b) in halves.items():
        route = [at[each] for each in (a, *through(a, label), *through(label, b))]
        routes[link] = route[::-1] if link in backwards else route
    labels = {link: at[half[1]] for link, half in halves.items()}
    places = {node: at[index] for node, index in vertex.items()}
    return Layout(places, routes, labels, right - _GAP, height)


def _rows(place: dict[int, Point], above: dict[int, float]) -> tuple[dict[float, float], float]:
    """The y of each row, as high as what is over it in any layer allows; and the whole height."""
    rows: dict[float, float] = {}
    filled: dict[float, float] = defaultdict(float)  # by layer
    for row in sorted({row for row, _ in place.values()}):
        members = [(each, layer) for each, (own, layer) in place.items() if own == row]
        rows[row] = max(
            *(filled[layer] + above.get(each, _BEND) for each, layer in members),
            *(y + _ROW * (row - earlier) for earlier, y in rows.items()),
            0,
        )
        for each, layer in members:
            filled[layer] = rows[row] + (_BELOW if each in above else _BEND)
    return rows, max(filled.values())


def _backwards(nodes: list[int], links: tuple[Link, ...]) -> set[Link]:
    """The links that close a cycle, in a search from the earliest node."""
    found, seen = set(), set()

    def visit(node: int, above: frozenset[int]) -> None:
        seen.add(node)
        for link in (link for link in links if link[0] == node):
            if link[1] in above:
                found.add(link)
            elif link[1] not in seen:
                visit(link[1], above | {link[1]})

    for node in nodes:
        if node not in seen:
            visit(node, frozenset([node]))
    return found

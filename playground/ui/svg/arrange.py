"""Rows for the nodes of a tree that grows from left to right."""

from collections import defaultdict
from collections.abc import Container, Sequence

_SMALL = 14


def depths(parents: Sequence[int]) -> list[int]:
    """`parents[i]` is an earlier index; node 0 is the root."""
    found = [0]
    for parent in parents[1:]:
        found.append(found[parent] + 1)
    return found


def rows(parents: Sequence[int], first: Container[int] = ()) -> list[float]:
    """Each node as high as its column allows. No edges cross.

    A small tree centres a node on its children. A large one, whose middle may be off the screen,
    keeps a node level with its first child, and puts the nodes in `first` before their siblings.
    """
    small, children = len(parents) <= _SMALL, defaultdict[int, list[int]](list)
    for node in sorted(range(1, len(parents)), key=lambda node: small or node not in first):
        children[parents[node]].append(node)
    placed, free = [0.0] * len(parents), defaultdict[int, float](float)

    def place(node: int, depth: int, highest: float) -> None:
        row, own = max(highest, free[depth]), children[node]
        for child in own:
            place(child, depth + 1, row - small * (len(own) - 1) / 2)
        ends = own[:1] + own[-1:] * small
        placed[node] = max(row, sum(placed[end] for end in ends) / max(1, len(ends)))
        free[depth] = placed[node] + 1

    place(0, 0, 0)
    return placed

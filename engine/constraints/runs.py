"""An automaton over bytes as plain lists, which the child process can use without numpy."""

from collections.abc import Iterable, Iterator, Sequence

DEAD, START = 0, 1
Runs = list[tuple[int, int, int]]  # first, last, and the state that they lead to


def pruned(edges: Sequence[Runs], finals: Iterable[int]) -> list[Runs]:
    """The runs of each state from DEAD on, less those after which no text can be finished.

    `edges` begins with the runs of START.
    """
    sources: dict[int, list[int]] = {}
    for state, state_runs in enumerate(edges, START):
        for *_, target in state_runs:
            sources.setdefault(target, []).append(state)
    live = set(finals)
    waiting = list(live)
    while waiting:
        new = set(sources.get(waiting.pop(), ())) - live
        live |= new
        waiting += new
    return [[], *([run for run in state_runs if run[2] in live] for state_runs in edges)]


def characters(runs: Sequence[Runs], state: int) -> Runs:
    """The runs of code points that leave `state`, from following UTF-8's continuation bytes."""
    found: Runs = []
    for low, high, lead, more in (
        (0, 0x7F, 0, 0),
        (0xC0, 0xDF, 0xC0, 1),
        (0xE0, 0xEF, 0xE0, 2),
        (0xF0, 0xF7, 0xF0, 3),
    ):
        leading = [(max(a, low) - lead, min(b, high) - lead, to) for a, b, to in runs[state]]
        found += _widened(runs, [run for run in leading if run[0] <= run[1]], more)
    return found


def _widened(runs: Sequence[Runs], begun: Runs, more: int) -> Iterator[tuple[int, int, int]]:
    """Runs of a code point's high bits, taken on through `more` bytes of six bits each."""
    size = 64**more
    for first, last, state in begun:
        tails = [(0, 0, state)]
        if more:
            onward = [(a - 0x80, b - 0x80, to) for a, b, to in runs[state]]
            tails = list(_widened(runs, onward, more - 1))
        if len(tails) == 1 and tails[0][:2] == (0, size - 1):
            yield first * size, last * size + size - 1, tails[0][2]
        else:
            for high in range(first, last + 1):
                yield from ((high * size + a, high * size + b, to) for a, b, to in tails)

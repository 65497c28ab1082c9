"""A regular language, as the byte automaton that outlines-core compiles for it.

outlines-core's own index over a real vocabulary holds every token at every state, which takes
seconds and hundreds of megabytes for a bounded string. The same mask comes from walking the
tokens' bytes through the byte automaton, for just the states that a run meets.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from engine.constraints.language import Language
from engine.constraints.ranges import Ranges, merged
from engine.constraints.sandbox import Sandbox
from engine.constraints.trie import Trie
from engine.errors import DecodingError
from engine.limits import LIMITS
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

DEAD, START = 0, 1
Runs = list[tuple[int, int, int]]  # first, last, and the state that they lead to


class Automaton(Language):
    def __init__(self, edges: Sequence[Runs], finals: Sequence[int], pattern: str) -> None:
        self.pattern, self.finals = pattern, frozenset(finals)
        live = _reaching(edges, self.finals)
        if START not in live:
            raise DecodingError("No text can match it.")
        self.runs: list[Runs] = [
            [],
            *([r for r in state_runs if r[2] in live] for state_runs in edges),
        ]
        self.table = np.zeros((len(self.runs), 256), np.int32)
        for state, state_runs in enumerate(self.runs):
            for first, last, target in state_runs:
                self.table[state, first : last + 1] = target
        self.nbytes = 3 * self.table.nbytes + 2_000_000  # with its drawing and its masks
        self._latest = (b"", START)  # the text that was walked last, and its state
        self._mask = functools.lru_cache(64)(self._walk)

    @classmethod
    def compile(cls, sandbox: Sandbox, share: float, **source: Any) -> "Automaton":
        """From a `pattern` or a `schema`."""
        return cls(**sandbox.run("automaton", share, most=LIMITS.automaton_states, **source))

    def states(self, data: bytes) -> list[int]:
        """Before the first byte, and after each."""
        state, found, step = START, [START], self.table.item
        for byte in data:
            found.append(state := step(state, byte))
        return found

    def state_after(self, data: bytes) -> int:
        """A run asks about a text that grows, so this goes on from the last one where it can."""
        known, state = self._latest
        if not data.startswith(known):
            known, state = b"", START
        for byte in data[len(known) :]:
            state = self.table.item(state, byte)
        self._latest = (data, state)
        return state

    def read(self, data: bytes) -> int:
        state = START
        for count, byte in enumerate(data):
            if (state := self.table.item(state, byte)) == DEAD:
                return count
        return len(data)

    def may_stop(self, data: bytes) -> bool:
        return self.state_after(data) in self.finals

    def next_characters(self, data: bytes) -> Ranges:
        return merged(run[:2] for run in self.characters(self.state_after(data)))

    def next_tokens(self, vocabulary: Vocabulary, output: Sequence[int]) -> BoolArray:
        packed = self._mask(vocabulary, self.state_after(vocabulary.written(output)))
        return np.unpackbits(packed, count=len(vocabulary)).view(np.bool_)

    def _walk(self, vocabulary: Vocabulary, state: int) -> Any:
        return np.packbits(Trie.of(vocabulary).survivors(self.table, state))

    def characters(self, state: int) -> Runs:
        """The runs of code points that leave `state`, from following UTF-8's continuation bytes."""
        found: Runs = []
        for low, high, lead, more in (
            (0, 0x7F, 0, 0),
            (0xC0, 0xDF, 0xC0, 1),
            (0xE0, 0xEF, 0xE0, 2),
            (0xF0, 0xF7, 0xF0, 3),
        ):
            state_runs = [
                (max(a, low) - lead, min(b, high) - lead, to) for a, b, to in self.runs[state]
            ]
            found += self._widened([run for run in state_runs if run[0] <= run[1]], more)
        return found

    def _widened(self, runs: Runs, more: int) -> Iterator[tuple[int, int, int]]:
        """Runs of a code point's high bits, taken on through `more` bytes of six bits each."""
        size = 64**more
        for first, last, state in runs:
            tails = [(0, 0, state)]
            if more:
                onward = [(a - 0x80, b - 0x80, to) for a, b, to in self.runs[state]]
                tails = list(self._widened(onward, more - 1))
            if len(tails) == 1 and tails[0][:2] == (0, size - 1):
                yield first * size, last * size + size - 1, tails[0][2]
            else:
                for high in range(first, last + 1):
                    yield from ((high * size + a, high * size + b, to) for a, b, to in tails)


def _reaching(edges: Sequence[Runs], finals: frozenset[int]) -> set[int]:
    """The states from which a text can still be finished."""
    sources: dict[int, list[int]] = {}
    for state, state_runs in enumerate(edges, START):
        for *_, target in state_runs:
            sources.setdefault(target, []).append(state)
    live, waiting = set(finals), list(finals)
    while waiting:
        new = set(sources.get(waiting.pop(), ())) - live
        live |= new
        waiting += new
    return live

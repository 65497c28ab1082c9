"""A regular language, as a byte automaton. outlines-core compiles those of patterns and schemas.

outlines-core's own index over a real vocabulary holds every token at every state, which takes
seconds and hundreds of megabytes for a bounded string. The same mask comes from walking the
tokens' bytes through the byte automaton, for just the states that a run meets.
"""

import functools
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from engine.constraints.language import Language
from engine.constraints.ranges import Ranges, merged
from engine.constraints.runs import DEAD, START, Runs, characters, pruned
from engine.constraints.sandbox import Sandbox
from engine.constraints.trie import Trie
from engine.errors import DecodingError
from engine.limits import LIMITS
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

__all__ = ["DEAD", "START", "Automaton", "Runs"]


class Automaton(Language):
    def __init__(self, edges: Sequence[Runs], finals: Sequence[int], pattern: str) -> None:
        self.pattern, self.finals = pattern, frozenset(finals)
        self.runs = pruned(edges, self.finals)
        if not self.runs[START] and START not in self.finals:
            raise DecodingError("No text can match it.")
        self.table = np.zeros((len(self.runs), 256), np.int32)
        for state, state_runs in enumerate(self.runs):
            for first, last, target in state_runs:
                self.table[state, first : last + 1] = target
        self.nbytes = 3 * self.table.nbytes + 4_000_000  # with its drawing and its masks
        self._latest = (b"", START)  # the text that was walked last, and its state
        self._tries: WeakKeyDictionary[Vocabulary, Trie] = WeakKeyDictionary()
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
        if vocabulary not in self._tries:
            first_alike: dict[bytes, int] = {}  # bytes that no state tells apart are one symbol
            alike = [first_alike.setdefault(c.tobytes(), n) for n, c in enumerate(self.table.T)]
            self._tries[vocabulary] = Trie.of(vocabulary).over_classes(np.array(alike).take)
        return np.packbits(self._tries[vocabulary].survivors(self.table, state))

    def characters(self, state: int) -> Runs:
        """The runs of code points that leave `state`."""
        return characters(self.runs, state)

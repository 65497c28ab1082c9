"""A grammar's language, read one character at a time by our own Earley parser.

No library does this job. llguidance's lexer changes what GBNF and Lark mean, xgrammar refuses
some GBNF, and neither can say which rules a text is inside.
"""

import bisect
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from engine.constraints.budget import ADVICE, MeteredLanguage, metered
from engine.constraints.grammars.earley import Recognizer, State, TooAmbiguous
from engine.constraints.grammars.network import Network
from engine.constraints.ranges import LAST, Ranges, beginning_with, merged
from engine.constraints.trie import CharacterTokens, Numbers, Trie, leading_characters
from engine.errors import DecodingError
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

_KEPT_WORK, _KEPT_CELLS = 300_000, 2_000_000  # past either, the states are forgotten
_WORK_AHEAD = 10_000  # about 30 ms
_UNKNOWN = -1


class Earley(MeteredLanguage):
    def __init__(self, network: dict[str, Any], sources: dict[str, str]) -> None:
        self.origin = (f"{__name__}:Earley", {"network": network, "sources": sources})
        self.sources = sources  # the author's rules, each with its right side as typed
        self._network = Network(**network)
        self._width = max(self._network.classes) + 1
        self.nbytes = 16_000_000 + 400 * len(self._network.edges)  # with the states that it keeps
        self._lock = threading.Lock()
        self._tries: WeakKeyDictionary[Vocabulary, tuple[Trie, BoolArray]] = WeakKeyDictionary()
        self._class_of = functools.lru_cache(4096)(lambda char: self._network.class_of(ord(char)))
        self._checkpoint: Callable[[], None] = lambda: None
        self._forget()
        self._build_first_states()

    def read(self, data: bytes) -> int:
        with self._working():
            return self._read(data)[0]

    def may_stop(self, data: bytes) -> bool:
        with self._working():
            read, state, begun = self._read(data)
            self._moves(state)
            return read == len(data) and not begun and state.accepting

    def next_characters(self, data: bytes) -> Ranges:
        with self._working():
            read, state, _ = self._read(data)
            moves = self._moves(state) if read == len(data) else {}
        intervals = itertools.pairwise([*self._network.bounds, LAST + 1])
        pairs = zip(intervals, self._network.classes, strict=True)
        return merged((low, after - 1) for (low, after), member in pairs if member in moves)

    def next_tokens(self, vocabulary: Vocabulary, output: Sequence[int]) -> BoolArray:
        data, tokens = vocabulary.written(output), CharacterTokens.of(vocabulary)
        if vocabulary not in self._tries:
            self._tries[vocabulary] = self._index(tokens)
        with self._working():
            read, state, begun = self._read(data)
            if read < len(data) or begun:
                allowed = np.zeros(len(vocabulary), np.bool_)
                for token in tokens.continuing if read == len(data) else ():
                    more = begun + vocabulary.texts[token]
                    allowed[token] = self._walk(state, more)[0] == len(more)
                return allowed
            if (key := (self._tries[vocabulary][0], state)) not in self._masks:
                self._masks[key] = np.packbits(self._mask(state, tokens, *self._tries[vocabulary]))
            return np.unpackbits(self._masks[key], count=len(vocabulary)).view(np.bool_)

    def rules_around(self, data: bytes) -> list[list[str]]:
        """The author's rules that hold the last whole character of `data`, outermost first.

        There is one list for each way in which the text so far can be read. An empty text is
        inside the first rule.
        """
        _, first, _ = self._network.edges[self._network.start][0]
        with self._working():
            read, state, _ = self._read(data)
            stacks = (self._recognizer.stacks(state) or [[first]]) if read == len(data) else []
        names = ([self._network.names[rule] for rule in stack] for stack in stacks)
        named = (tuple(name for name in stack if name in self.sources) for stack in names)
        return [list(stack) for stack in dict.fromkeys(named)]

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, metered() as self._checkpoint:
            is_full = self._recognizer.work > self._kept_work
            if is_full or self._table.size > max(_KEPT_CELLS, 64 * self._width):
                self._forget()
            is_fresh = not self._recognizer.work
            try:
                yield
            except TooAmbiguous:
                message = f"At this point the text has too many parses to follow. {ADVICE}"
                raise DecodingError(message, "constraint") from None
            finally:
                if is_fresh:  # what one text needs is kept, however much that is
                    self._kept_work += self._recognizer.work

    def _build_first_states(self) -> None:
        """Nearly every text meets the states near the start, so compiling builds them."""
        recognizer = self._recognizer
        with suppress(TooAmbiguous):  # that is an error only for a text that gets there
            for state in recognizer.states:  # the list grows, breadth first
                if recognizer.work > _WORK_AHEAD:
                    break
                recognizer.moves(state)
        self._rows(np.array([state.number for state in recognizer.states if state.moves], np.intp))

    def _forget(self) -> None:
        self._recognizer, self._kept_work = Recognizer(self._network), _KEPT_WORK
        self._latest = (b"", self._recognizer.start)  # the last text that was read, and its state
        self._masks: LRUCache[tuple[Trie, State], Any] = LRUCache(128)
        self._table = np.zeros((1, self._width), np.int32)  # by state and class; state 0 is dead

    def _moves(self, state: State) -> dict[int, State]:
        if state.moves is None:
            self._checkpoint()
        return self._recognizer.moves(state)

    def _read(self, data: bytes) -> tuple[int, State, bytes]:
        """As `_walk` from the start. A run's text grows, so this goes on from the last one."""
        known, state = self._latest
        if not data.startswith(known):
            known, state = b"", self._recognizer.start
        read, state, begun = self._walk(state, data[len(known) :])
        self._latest = (data[: len(known) + read - len(begun)], state)
        return len(known) + read, state, begun

    def _walk(self, state: State, data: bytes) -> tuple[int, State, bytes]:
        """How many bytes may follow `state`, the state after the whole characters among them,
        and the bytes of a character that is only begun.
        """
        text, rest = leading_characters(data)
        for index, char in enumerate(text):
            if (after := (state.moves or self._moves(state)).get(self._class_of(char))) is None:
                text, rest = text[:index], char.encode()
                break
            state = after
        begun = b""
        while len(begun) < len(rest) and (span := beginning_with(rest[: len(begun) + 1])):
            if self._moves(state).keys().isdisjoint(self._classes_in(span)):
                break
            begun = rest[: len(begun) + 1]
        return len(text.encode()) + len(begun), state, begun

    def _classes_in(self, span: tuple[int, int]) -> list[int]:
        first, last = (bisect.bisect_right(self._network.bounds, code) for code in span)
        return self._network.classes[first - 1 : last]

    def _index(self, tokens: CharacterTokens) -> tuple[Trie, BoolArray]:
        """The tokens' trie over this grammar's classes, and the classes that each unfinished
        token's last character may be in.
        """
        bounds, classes = np.array(self._network.bounds), np.array(self._network.classes)
        trie = tokens.trie.over_classes(
            lambda codes: classes[bounds.searchsorted(codes, "right") - 1]
        )
        possible = np.zeros((len(tokens.spans), self._width), np.bool_)
        for row, span in zip(possible, tokens.spans, strict=True):
            row[self._classes_in(span)] = True
        return trie, possible

    def _mask(
        self, state: State, tokens: CharacterTokens, trie: Trie, possible: BoolArray
    ) -> BoolArray:
        def step(states: Numbers, classes: Numbers) -> Numbers:
            cells = states * self._width + classes
            reached: Any = self._table.take(cells)
            if reached.min() == _UNKNOWN:
                reached = self._rows(states).take(cells)
            return cast(Numbers, reached)

        self._rows(np.array([state.number]))
        states = trie.walk(state.number, step)
        allowed: BoolArray = (states != 0).take(trie.ends) & tokens.whole
        before = states[trie.ends[tokens.unfinished]]
        allowed[tokens.unfinished] = ((self._rows(before)[before] != 0) & possible).any(axis=1)
        return allowed

    def _rows(self, numbers: Numbers) -> Any:
        """The table, with the rows of these states filled in, and room for every known state."""
        states = self._recognizer.states
        self._make_room()
        is_wanted = np.zeros(len(self._table), np.bool_)
        is_wanted[numbers] = True
        for number in np.flatnonzero(is_wanted & (self._table[:, 0] == _UNKNOWN)).tolist():
            row = [0] * self._width
            for member, target in self._moves(states[number - 1]).items():
                row[member] = target.number
            self._table[number] = row
        self._make_room()
        return self._table

    def _make_room(self) -> None:
        if len(self._table) <= (count := len(self._recognizer.states)):
            more = np.full((count, self._width), _UNKNOWN, np.int32)
            self._table = np.concatenate([self._table, more])

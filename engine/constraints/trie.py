"""A vocabulary's tokens as a trie in arrays, to walk them all through an automaton at once."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from engine.constraints.ranges import beginning_with
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

Numbers = NDArray[np.intp]
Step = Callable[[Numbers, Numbers], Numbers]  # from states and symbols to states; 0 is dead
_SYMBOLS = 1 << 21  # more than there are characters


@dataclass(frozen=True, eq=False)
class Trie:
    """Nodes are numbered level by level. Node 0 is the root, where an empty token ends."""

    levels: list[tuple[Numbers, Numbers]]  # each node's parent, and its symbol
    ends: Numbers  # each token's node
    size: int

    @classmethod
    def build(cls, symbols: NDArray[np.integer], lengths: Numbers) -> "Trie":
        """`symbols` holds all the tokens, end to end."""
        starts, ends = np.cumsum(lengths) - lengths, np.zeros(len(lengths), np.intp)
        levels, size, going = [], 1, np.arange(len(lengths))
        for depth in range(lengths.max()):
            going = going[lengths[going] > depth]
            steps, nodes = np.unique(
                ends[going] * _SYMBOLS + symbols[starts[going] + depth], return_inverse=True
            )
            ends[going] = size + nodes
            levels.append((steps // _SYMBOLS, steps % _SYMBOLS))
            size += len(steps)
        return cls(levels, ends, size)

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Trie":
        """Over the tokens' bytes."""
        if vocabulary not in _OVER_BYTES:
            texts = vocabulary.texts
            data = np.frombuffer(b"".join(texts), np.uint8)
            _OVER_BYTES[vocabulary] = cls.build(data, np.array([len(text) for text in texts]))
        return _OVER_BYTES[vocabulary]

    def over_classes(self, class_of: Callable[[Numbers], Numbers]) -> "Trie":
        """The smaller trie in which symbols of one class are the same symbol."""
        merged, levels, first, size = np.zeros(self.size, np.intp), [], 1, 1
        for parents, symbols in self.levels:
            steps, nodes = np.unique(
                merged[parents] * _SYMBOLS + class_of(symbols), return_inverse=True
            )
            merged[first : (first := first + len(nodes))] = size + nodes
            levels.append((steps // _SYMBOLS, steps % _SYMBOLS))
            size += len(steps)
        return Trie(levels, merged[self.ends], size)

    def walk(self, state: int, step: Step) -> Numbers:
        """The state at each node, from `state` at the root.

        A level is in the order of its parents, so only one stretch of it can be alive.
        """
        states, first = np.zeros(self.size, np.intp), 1
        states[0], alive = state, (0, 1)
        for parents, symbols in self.levels:
            low, high = parents.searchsorted(alive).tolist()
            if low == high:
                break
            reached = step(states.take(parents[low:high]), symbols[low:high])
            if not len(living := (reached != 0).nonzero()[0]):  # far quicker on booleans
                break
            start = first + low
            states[start : first + high] = reached
            alive, first = (start + living[0], start + living[-1] + 1), first + len(parents)
        return states

    def survivors(self, table: NDArray[np.int32], state: int) -> BoolArray:
        """The tokens that are not empty, and do not lead from `state` to state 0."""
        flat, width = table.ravel(), table.shape[1]
        alive: BoolArray = (
            self.walk(state, lambda at, symbols: flat.take(at * width + symbols)) != 0
        )
        alive[0] = False
        return alive.take(self.ends)


class CharacterTokens:
    """A vocabulary seen as characters. A token may begin or end inside one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        wholes, spans = [], {}
        self.continuing: list[int] = []  # tokens that begin inside a character
        self.whole = np.zeros(len(vocabulary), np.bool_)  # tokens that hold only whole characters
        for token, data in enumerate(vocabulary.texts):
            text, rest = leading_characters(data)
            wholes.append(text)
            if not rest:
                self.whole[token] = bool(text)
            elif span := beginning_with(rest):
                spans[token] = span
            elif 0x80 <= data[0] < 0xC0:
                self.continuing.append(token)
        codes = np.frombuffer("".join(wholes).encode("utf-32-le"), "<u4")
        self.trie = Trie.build(codes, np.array([len(text) for text in wholes]))
        self.unfinished = np.array(list(spans), np.intp)  # tokens that end inside a character
        self.spans = list(spans.values())  # the first and the last that it may turn out to be

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "CharacterTokens":
        if vocabulary not in _OVER_CHARACTERS:
            _OVER_CHARACTERS[vocabulary] = cls(vocabulary)
        return _OVER_CHARACTERS[vocabulary]


def leading_characters(data: bytes) -> tuple[str, bytes]:
    """The whole characters that `data` begins with, and the rest of it."""
    try:
        return data.decode(), b""
    except UnicodeDecodeError as error:
        return data[: error.start].decode(), data[error.start :]


_OVER_BYTES: WeakKeyDictionary[Vocabulary, Trie] = WeakKeyDictionary()
_OVER_CHARACTERS: WeakKeyDictionary[Vocabulary, CharacterTokens] = WeakKeyDictionary()

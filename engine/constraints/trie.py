"""A vocabulary's tokens as a trie in arrays, to walk them all through an automaton at once."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary


class Trie:
    """Nodes are numbered level by level. Node 0 is the root, where no token ends."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        texts = vocabulary.texts
        lengths = np.array([len(text) for text in texts])
        data, starts = np.frombuffer(b"".join(texts), np.uint8), np.cumsum(lengths) - lengths
        self.ends = np.zeros(len(texts), np.intp)  # each token's node
        self.levels: list[tuple[NDArray[np.intp], NDArray[np.int32]]] = []  # parents, and bytes
        self.size, going = 1, np.arange(len(texts))
        for depth in range(lengths.max()):
            going = going[lengths[going] > depth]
            steps, nodes = np.unique(
                self.ends[going] * 256 + data[starts[going] + depth], return_inverse=True
            )
            self.ends[going] = self.size + nodes
            self.levels.append((steps // 256, (steps % 256).astype(np.int32)))
            self.size += len(steps)

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Trie":
        if vocabulary not in _BUILT:
            _BUILT[vocabulary] = cls(vocabulary)
        return _BUILT[vocabulary]

    def survivors(self, table: NDArray[np.int32], state: int) -> BoolArray:
        """The tokens that do not lead from `state` to state 0."""
        states, flat, first = np.zeros(self.size, np.int32), table.ravel(), 1
        states[0] = state
        for parents, data in self.levels:
            reached = flat.take(states.take(parents) * 256 + data)
            if not reached.any():
                break
            states[first : (first := first + len(reached))] = reached
        states[0] = 0
        alive: BoolArray = states.take(self.ends) != 0
        return alive


_BUILT: WeakKeyDictionary[Vocabulary, Trie] = WeakKeyDictionary()

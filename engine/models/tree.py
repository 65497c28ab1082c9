"""The token tree, and the one operation that every model offers on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from engine.models.card import Card, ModelInfo

if TYPE_CHECKING:
    from torch import Tensor

    from engine.models.linear import Linear


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A token in a tree. `sees` has one bit for its own cache slot and one for each ancestor's."""

    token: int
    parent: Node | None = field(repr=False)
    depth: int
    slot: int
    sees: int = field(repr=False)

    def path(self) -> list[Node]:
        """From the root to this node."""
        nodes: list[Node] = []
        node: Node | None = self
        while node is not None:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


class Memory(Protocol):
    """What a model remembers about one tree's nodes, by slot."""

    @property
    def nbytes(self) -> int:
        """Allocated, used or not."""

    def bytes_for(self, slots: int) -> int:
        """What this many nodes take."""

    def gather(self, slots: Sequence[int]) -> Self | None:
        """A copy that holds `slots` as slots 0, 1, 2, ...; None if nothing can be carried over."""


class Tree:
    """Token paths that share their prefixes. A released node's slot goes to the next new one."""

    def __init__(self, model: Model, memory: Memory | None = None) -> None:
        self.model = model
        self.memory = memory or model.new_memory()
        self._used = 0

    def __len__(self) -> int:
        return self._used.bit_count()

    def add(self, token: int, parent: Node | None) -> Node:
        """A new node, to be scored no later than its children."""
        bit = ~self._used & (self._used + 1)
        self._used |= bit
        depth, sees = (parent.depth + 1, parent.sees) if parent else (0, 0)
        return Node(token, parent, depth, bit.bit_length() - 1, sees | bit)

    def extend(self, tokens: Iterable[int], parent: Node | None) -> list[Node]:
        """A chain of new nodes."""
        nodes = []
        for token in tokens:
            parent = self.add(token, parent)
            nodes.append(parent)
        return nodes

    def keep(self, *nodes: Node) -> None:
        """Release every node but these and their ancestors."""
        self._used = 0
        for node in nodes:
            self._used |= node.sees


def visibility(nodes: Sequence[Node]) -> NDArray[np.bool_]:
    """[nodes, slots]: which cache slots each node attends to."""
    width = max(node.sees.bit_length() for node in nodes)
    packed = b"".join(node.sees.to_bytes((width + 7) // 8, "little") for node in nodes)
    rows = np.frombuffer(packed, np.uint8).reshape(len(nodes), -1)
    return np.unpackbits(rows, axis=1, count=width, bitorder="little").view(np.bool_)


@dataclass(frozen=True)
class Request:
    """New nodes of one tree, parents first, and what is wanted of them.

    `logits` counts from the end: the last that many nodes get logits, and None means all.
    `layers` are indices into transformers' `hidden_states`: 0 is the embedding and -1 is the
    output of the final norm. They are returned for every node.
    """

    tree: Tree
    nodes: Sequence[Node]
    logits: int | None = None
    layers: tuple[int, ...] = ()

    @property
    def wanted(self) -> int:
        return len(self.nodes) if self.logits is None else self.logits


@dataclass(frozen=True)
class Prefill(Request):
    """A chain of known tokens, which the loop may feed in chunks."""


@dataclass(frozen=True)
class Scores:
    logits: NDArray[np.float32]  # [wanted, vocabulary], on the host
    hidden: tuple[Tensor, ...] = ()  # [nodes, hidden] for each layer, on the device


class Model(ABC):
    def __init__(self, card: Card, info: ModelInfo) -> None:
        self.card = card
        self.info = info

    @abstractmethod
    def new_memory(self) -> Memory: ...

    @abstractmethod
    def grow(self, requests: Sequence[Request]) -> list[Scores]:
        """Score every request's nodes, each attending to its ancestors only."""

    # Draft heads borrow the model's two token matrices, and its kind of matrix product.

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor:
        """[tokens, hidden]: rows of the input embedding."""

    @abstractmethod
    def output_rows(self, tokens: Tensor) -> Tensor:
        """[tokens, hidden]: rows of the matrix that gives the logits."""

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        import torch

        from engine.models.linear import plain

        return plain(weight, bias, getattr(torch, self.info.dtype), torch.device(self.info.device))

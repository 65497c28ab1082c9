"""The token tree, and the one operation that every model offers on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from engine.errors import DecodingError, quoted
from engine.models.spec import ModelInfo, ModelSpec

if TYPE_CHECKING:
    from torch import Tensor

    from engine.models.backends.linear import Linear


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A token in a tree. `visible_slots` has a bit for its cache slot and each ancestor's."""

    token: int
    parent: Node | None = field(repr=False)
    depth: int
    slot: int
    visible_slots: int = field(repr=False)

    def path(self) -> list[Node]:
        """From the root to this node."""
        nodes: list[Node] = []
        node: Node | None = self
        while node is not None:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


class KVCache(Protocol):
    """What a model remembers about one tree's nodes, by slot."""

    @property
    def nbytes(self) -> int:
        """Allocated, used or not."""

    def bytes_for(self, slots: int) -> int:
        """What this many nodes take."""

    def gather(self, slots: Sequence[int]) -> Self | None:
        """A copy that holds `slots` as slots 0, 1, 2, ...; None if nothing can be carried over."""


class Tree:
    """Token paths that share their prefixes. A released node's slot goes to the next new one.

    For an encoder-decoder model the paths are the decoder's, and all of them attend to `source`.
    """

    def __init__(
        self, model: Model, cache: KVCache | None = None, source: tuple[int, ...] = ()
    ) -> None:
        self.model = model
        self.source = source
        self.cache = cache or model.new_cache()
        self._used = 0

    def __len__(self) -> int:
        return self._used.bit_count()

    def add(self, token: int, parent: Node | None) -> Node:
        """A new node, to be scored no later than its children."""
        bit = ~self._used & (self._used + 1)
        self._used |= bit
        depth, visible_slots = (parent.depth + 1, parent.visible_slots) if parent else (0, 0)
        return Node(token, parent, depth, bit.bit_length() - 1, visible_slots | bit)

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
            self._used |= node.visible_slots


def visibility(nodes: Sequence[Node]) -> NDArray[np.bool_]:
    """[nodes, slots]: which cache slots each node attends to."""
    width = max(node.visible_slots.bit_length() for node in nodes)
    packed = b"".join(node.visible_slots.to_bytes((width + 7) // 8, "little") for node in nodes)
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
    """A chain of known tokens, which the scheduler may feed in chunks."""


@dataclass(frozen=True)
class Scores:
    logits: NDArray[np.float32]  # [wanted, vocabulary], on the host
    hidden: tuple[Tensor, ...] = ()  # [nodes, hidden] for each layer, on the device

    @classmethod
    def joined(cls, chunks: Sequence[Scores]) -> Scores:
        """The scores of one request that was read in several passes."""
        if len(chunks) == 1:
            return chunks[0]
        import torch

        hidden = zip(*(chunk.hidden for chunk in chunks), strict=True)
        return cls(np.concatenate([c.logits for c in chunks]), tuple(map(torch.cat, hidden)))


class Model(ABC):
    def __init__(self, spec: ModelSpec, info: ModelInfo) -> None:
        self.spec = spec
        self.info = info

    @abstractmethod
    def new_cache(self) -> KVCache: ...

    @abstractmethod
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        """Score every request's nodes, each attending to its ancestors only."""

    @abstractmethod
    def unembed(self, hidden: Tensor, normalise: bool) -> NDArray[np.float32]:
        """[rows, vocabulary]: the output head on `hidden`, after the final norm if `normalise`."""

    def needs_encoding(self, tree: Tree) -> bool:
        """Whether an encoder has yet to read the tree's source."""
        return False

    def encode(self, tree: Tree) -> None:
        """The encoder's pass. `forward` makes it too, where the caller has not."""
        raise NotImplementedError

    @property
    def layer_count(self) -> int:
        return self.spec.layer_count

    def check_layers(self, layers: Sequence[int]) -> None:
        """A wrong index must fail here, and not inside a pass that other runs share."""
        for layer in layers:
            if not (
                isinstance(layer, Integral) and -self.layer_count - 1 <= layer <= self.layer_count
            ):
                raise DecodingError(
                    f"{self.spec.name} has no layer {quoted(layer)}. They run from 0, the "
                    f"embedding, to {self.layer_count}."
                )

    # Draft heads borrow the model's two token matrices, and its kind of arithmetic.

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor:
        """[tokens, hidden]: rows of the input embedding."""

    @abstractmethod
    def output_rows(self, tokens: Tensor) -> Tensor:
        """[tokens, hidden]: rows of the matrix that gives the logits."""

    def likeliest(self, logits: Tensor, count: int) -> tuple[NDArray[np.int64], list[list[float]]]:
        """The places of each row's `count` highest logits, the highest first, and their softmax."""
        probs, places = logits.float().softmax(1).topk(count)
        return places.cpu().numpy(), probs.tolist()

    def linear(self, weight: Tensor, bias: Tensor | None) -> Linear:
        import torch

        from engine.models.backends.linear import plain

        return plain(weight, bias, getattr(torch, self.info.dtype), torch.device(self.info.device))

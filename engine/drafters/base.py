"""What a drafter is: it proposes a tree, and learns what was accepted."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from engine.drafters.store import HeadStore
from engine.errors import DecodingError
from engine.models.registry import ModelRegistry
from engine.models.spec import ModelSpec
from engine.models.tree import Model, Request, Scores
from engine.options import Option
from engine.records.speculation import Shortlist
from engine.samplers.chain import Chain
from engine.samplers.maths import Array, Row
from engine.samplers.rng import RngStream

if TYPE_CHECKING:
    from torch import Tensor

ROOT = -1  # the parent of a first guess: the token that the model has just chosen


@dataclass(frozen=True)
class Guess:
    """A node of a draft. `parent` is the index of an earlier guess, or `ROOT`."""

    token: int
    parent: int
    source: str
    q: float | None = None  # the drafter's own probability, where it has one
    drawn_from: Array | None = None  # only if `token` really is a draw from this distribution


@dataclass(frozen=True)
class Draft:
    guesses: Sequence[Guess] = ()
    shortlists: Sequence[Shortlist] = ()
    remark: str = ""

    def __post_init__(self) -> None:
        for index, guess in enumerate(self.guesses):
            if not ROOT <= guess.parent < index:
                raise DecodingError(f"The parent of guess {index} must be an earlier guess, or -1.")


@dataclass(frozen=True)
class DraftRequest:
    """What a round asks for. `chain` holds the prompt and the output, which ends in the root."""

    chain: Chain
    nodes: int
    depth: int
    stream: RngStream | None  # a sampled draft draws from it; None when nothing is drawn


Proposing = Generator[Request, Scores, Draft]


class Drafting:
    """A drafter at work on one run."""

    layers: tuple[int, ...] = ()  # the target's hidden layers that `learn` is given
    reads_prompt = False  # whether it needs them for every token, so that no cache may supply one
    models: tuple[Model, ...] = ()  # its own, which must stay loaded
    notes: tuple[str, ...] = ()
    about: str = ""

    def prepare(self, nodes: int, deterministic: bool) -> None:
        """Called before the run starts. If `deterministic`, no timing may affect the drafts."""

    def propose(self, request: DraftRequest) -> Draft | Proposing:
        """A draft; or, where it needs a model of its own, a generator that yields requests."""
        raise NotImplementedError

    def learn(self, hidden: Sequence[Tensor]) -> None:
        """Take the target's states, [nodes, hidden] for each layer, along the accepted path."""

    def watch(self, logits: Row, accepted: Sequence[int]) -> None:
        """See how its draft fared: the logits of the root and of each guess, and which passed."""

    def close(self) -> None:
        """The run has ended."""


@dataclass(frozen=True)
class Resources:
    """Where a recipe's other models and heads come from."""

    registry: ModelRegistry
    heads: HeadStore
    # While this context is held, no other run makes a pass, so that passes can be timed.
    exclusive: Callable[[], AbstractContextManager[None]] = nullcontext


class Drafter(Option):
    """A drafter's settings. A subclass gives `type` a default and writes `start`."""

    registry: ClassVar[dict[str, Any]] = {}

    title: ClassVar[str] = ""

    @property
    def helpers(self) -> tuple[str, ...]:
        """The other models that it runs."""
        return ()

    def check(self, target: ModelSpec, resources: Resources) -> None:
        """Raise `DecodingError` if it cannot draft for `target`. No weights may load."""

    def start(self, target: Model, resources: Resources) -> Drafting:
        raise NotImplementedError

    def as_started(self, drafting: Drafting) -> Self:
        """Itself, with what `drafting` found out that is needed to repeat the run."""
        return self

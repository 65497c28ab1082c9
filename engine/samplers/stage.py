"""What a sampler is: its parameters, a pure function on logits, and its reasons."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from engine.errors import DecodingError, quoted
from engine.options import Option
from engine.samplers.maths import Array, Ids, log_softmax, percent, rank_of, ranked, softmax
from engine.samplers.rng import RngStream, generator
from engine.vocabulary import Vocabulary


@dataclass(frozen=True)
class Context:
    """All that a stage may know beside the logits. `state` is that stage's own."""

    prompt: tuple[int, ...] = ()
    output: tuple[int, ...] = ()
    seed: int = 0
    end_tokens: tuple[int, ...] = ()
    vocabulary: Vocabulary | None = None
    state: Any = None
    source: tuple[int, ...] = ()  # what an encoder reads. Then `prompt` is the decoder's start.
    lead: bytes = b""  # the start of the first token, where that is no part of the text

    @property
    def position(self) -> int:
        return len(self.output)

    @property
    def is_healing(self) -> bool:
        """Whether the next token must write the end of the prompt again."""
        return bool(self.lead) and not self.source and not self.output

    def coin(self) -> float:
        """A number in [0, 1) that belongs to this seed and position, apart from the draw."""
        return float(generator(self.seed, self.position, RngStream.COIN).random())

    def vocabulary_for(self, field: str) -> Vocabulary:
        if self.vocabulary is None:
            raise DecodingError(f"`{field}` holds text, so it needs a tokenizer.", field)
        return self.vocabulary


@dataclass(frozen=True)
class Criterion:
    """The quantity by which a stage judges tokens, in the order in which it considers them."""

    quantity: str
    tokens: Ids
    values: Sequence[float] | Array
    caption: str
    cut: float | None = None
    order: str = "rank"
    log_scale: bool = False


class Stage(Option):
    """One sampler. A subclass gives `type` a default, declares its fields and writes `apply`.

    The first line of its docstring is its help on the page.
    """

    registry: ClassVar[dict[str, Any]] = {}
    name: ClassVar[str] = ""
    family: ClassVar[str] = "Your own"
    suggested: ClassVar[dict[str, Any]] = {}  # where a new card starts, if the defaults do nothing
    needs_draw: ClassVar[bool] = False  # it has no meaning without a random draw
    # What it must know of the other tokens to judge one: their "ratio" to the best or their order,
    # the mass of the "likelier" ones, or "all" of them. It matters on a server's partial scores.
    reads: ClassVar[Literal["ratio", "likelier", "all"]] = "likelier"
    restores_tokens: ClassVar[bool] = False  # it may bring a removed token back, but no masked one
    advances_on_every_token: ClassVar[bool] = False  # also on a forced one that it had removed

    enabled: bool = True

    @classmethod
    def parse(cls, value: object) -> Self:
        if callable(value) and not isinstance(value, type):
            raise DecodingError(
                f"{quoted(value)} is not a stage. Wrap a LogitsProcessor in from_processor()."
            )
        return super().parse(value)

    def apply(self, logits: Array, at: Context) -> Array:
        """New logits, with -inf for a removed token. `logits` is read-only and never all -inf."""
        raise NotImplementedError

    def check(self, at: Context, width: int) -> None:
        """Raise `DecodingError` if the parameters do not suit this vocabulary."""

    def start(self) -> Any:
        """The immutable state before the first token; None for a stage that has none."""
        return None

    def advance(self, state: Any, token: int, before: Array, after: Array) -> Any:
        """The state once `token`, which this stage kept, has been drawn."""
        return state

    def cases(self) -> "tuple[Stage, ...]":
        """For a stage that tosses a coin, one stage for each way in which that can fall."""
        return (self,)

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        """Named numbers worth recording at each step."""
        return {}

    def favours(self, tokens: Ids, before: Array, after: Array) -> Sequence[bool]:
        """For each of `tokens`, whether its column marks it as favoured; or nothing."""
        return ()

    def reason(self, token: int, logits: Array, at: Context) -> str:
        """Why `token` was removed, with the numbers."""
        return f"it had {percent(softmax(logits)[token])}, at rank {rank_of(logits, token):,}"

    def criterion(self, logits: Array, at: Context) -> Criterion:
        """What to draw for this stage. By default: how each probability changed."""
        tokens, after = ranked(logits), self.apply(logits, at)
        kept = np.count_nonzero(after > -np.inf)
        if kept < len(tokens):
            caption = f"{kept:,} of {len(tokens):,} tokens stay."
            return Criterion(
                "probability", tokens, softmax(logits)[tokens], caption, log_scale=True
            )
        change = np.clip(log_softmax(after)[tokens] - log_softmax(logits)[tokens], -690, 690)
        caption = "Tokens above the line gain probability, and those below it lose."
        return Criterion(
            "probability after ÷ before", tokens, np.exp(change), caption, 1, log_scale=True
        )

    @classmethod
    def title(cls) -> str:
        return cls.name or str(cls.model_fields["type"].default).replace("_", " ").capitalize()

    @classmethod
    def help(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]

    @property
    def label(self) -> str:
        """The title with the first parameter, as in "Top-p 0.9"."""
        first = next((getattr(self, name) for name in _own_fields(type(self))), None)
        return f"{self.title()} {first:g}" if isinstance(first, int | float) else self.title()


@functools.cache
def _own_fields(kind: type[Stage]) -> list[str]:
    return [name for name in kind.model_fields if name not in Stage.model_fields]

"""A run as the server holds it, and as the browser keeps it."""

import secrets
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from pydantic import Field

from engine import Choice, Recipe, Trace
from engine.extend import Frozen, Row
from engine.vocabulary import Piece, Vocabulary

T = TypeVar("T")


def new_id() -> str:
    """It cannot be guessed, so only the visitor who made a run can reach it."""
    return secrets.token_urlsafe(16)


class SavedRun(Frozen):
    """All that is needed to make a run again. The browser keeps one for each branch and lane."""

    id: str = Field(default_factory=new_id, max_length=64)
    recipe: Recipe
    tokens: tuple[int, ...] | None = None  # None until it has been run
    text: str = ""
    steps: int | None = Field(None, ge=1)  # where it was stopped, if it was
    forced: tuple[int, ...] = ()  # the positions that the visitor chose, here or in a parent
    stepped: bool = False  # its length comes from a press of Step, not from a limit that was set
    companion: str | None = None  # the id of a run that it is drawn against


@dataclass(frozen=True)
class StoredRun:
    """A run in the server's cache. The fields that it shares with `SavedRun` mean the same."""

    id: str
    trace: Trace
    logits: MutableMapping[int, Row]
    forced: frozenset[int] = frozenset()
    stepped: bool = False
    companion: str | None = None
    origin: str = ""  # for a run that was not made here: "recorded example" or "opened file"
    masks: Mapping[int, Any] | None = None  # of a recorded run, for use before its tokenizer loads
    # While any visitor's copy is stored, this lets the next visitor have the run without a pass.
    made_by: object = field(default=None, compare=False, repr=False)
    _derived: dict[object, object] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def choices(self) -> list[Choice]:
        return self.trace.choices

    @property
    def edition(self) -> tuple[str, int, str | None]:
        """It changes whenever the trace does."""
        return self.id, len(self.trace.steps), self.trace.finish

    def derived(self, derive: Callable[["StoredRun"], T]) -> T:
        """`derive(self)`, worked out once."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def saved(self) -> SavedRun:
        trace = self.trace
        return SavedRun(
            id=self.id,
            recipe=trace.recipe,
            tokens=tuple(trace.tokens),
            text=trace.text,
            steps=len(trace.steps) or None if trace.finish in (None, "cancelled") else None,
            forced=tuple(sorted(self.forced)),
            stepped=self.stepped,
            companion=self.companion,
        )

    def exported(self) -> Trace:
        """The trace, with only the visitor's own choices marked as forced.

        A run that goes on from another has all of that text as its prefix, and the engine marks
        every token of a prefix.
        """
        steps = []
        for step in self.trace.steps:
            choices = tuple(
                choice.model_copy(update={"forced": False})
                if choice.forced and position not in self.forced
                else choice
                for position, choice in enumerate(step.choices, step.position)
            )
            steps.append(step.model_copy(update={"choices": choices}))
        return self.trace.model_copy(update={"steps": steps})

    def written(self, position: int) -> bytes:
        """The text before `position`."""
        tokens = (t for t in self.trace.tokens[:position] if t not in self.trace.end_tokens)
        pieces = (self.added(self.piece(token), at) for at, token in enumerate(tokens))
        return b"".join(piece.data for piece in pieces if not piece.special)

    def added(self, piece: Piece, position: int) -> Piece:
        """What a token adds to the text at `position`."""
        return piece if position else piece.without(self.trace.opening.lead)

    def piece(self, token: int, vocabulary: Vocabulary | None = None) -> Piece:
        """A token's bytes; its id stands in where no tokenizer is loaded to say."""
        if vocabulary is not None:
            return vocabulary.piece(token)
        return self.trace.pieces.get(token) or Piece(hex=f"#{token}".encode().hex(), special=True)


def marked_forced(trace: Trace) -> frozenset[int]:
    return frozenset(position for position, choice in enumerate(trace.choices) if choice.forced)


def looks_stepped(recipe: Recipe) -> bool:
    """Whether it adds one token to a given text, as Step does. A trace has no field to say so."""
    return bool(recipe.prefix) and recipe.max_tokens == len(recipe.prefix) + 1


def seeded(recipe: Recipe) -> Recipe:
    """`recipe` with a seed, so that runs which belong together can share it."""
    return recipe.replace(seed=secrets.randbelow(100_000)) if recipe.seed is None else recipe


def same_settings(was: Recipe, now: Recipe) -> bool:
    """Whether `now` picks tokens as `was` did. With no seed of its own it takes the other's."""
    return (was.chain, was.strategy) == (now.chain, now.strategy) and now.seed in (None, was.seed)

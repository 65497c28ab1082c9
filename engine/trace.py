"""A trace: what happened in a run, as plain data."""

import functools
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from pydantic import field_validator

from engine.constraints.base import Enforcement, Validity
from engine.models.card import ModelInfo
from engine.models.vocabulary import Piece
from engine.options import Frozen
from engine.recipe import VERSION, Recipe, known_version
from engine.steps import Choice, Finalist, Finish, Pass, Step


class Trace(Frozen):
    version: int = VERSION
    recipe: Recipe
    model: ModelInfo
    libraries: dict[str, str]
    text: str
    tokens: list[int]
    finish: Finish | None  # None while the run goes on
    finish_detail: str
    passes: int
    warnings: list[str]
    prompt_tokens: list[int]
    reused_tokens: int  # of the prompt and the forced tokens, taken from an earlier run's cache
    end_tokens: list[int]
    constraint: Enforcement | None = None
    drafter: str = ""  # how the drafts were made, in a sentence
    steps: list[Step]
    timeline: list[Pass]
    seconds: float
    pieces: dict[int, Piece]  # every token named above, so that a trace reads with no tokenizer

    @field_validator("version", mode="before")
    @classmethod
    def _known(cls, version: Any) -> Any:
        return known_version(version, "trace")

    @property
    def choices(self) -> list[Choice]:
        """One for each output position, and one more at a dead end."""
        choices: list[Choice] = []
        for step in self.steps:
            choices[step.position :] = step.choices
        return choices

    @property
    def beams(self) -> tuple[Finalist, ...]:
        """A finished beam search's texts and scores, best first."""
        return self.steps[-1].search.ranking if self.steps and self.steps[-1].search else ()

    @property
    def first_token_seconds(self) -> float | None:
        """The time to the first token that was not forced."""
        chosen = (step for step in self.steps if any(not c.forced for c in step.choices))
        return next((step.seconds for step in chosen), None)

    @property
    def tokens_per_second(self) -> float | None:
        """The rate after the first chosen token, so without the prompt."""
        first, count = self.first_token_seconds, len(self.tokens) - len(self.recipe.prefix) - 1
        return count / (self.steps[-1].seconds - first) if first is not None and count > 0 else None


def count_passes(timeline: Sequence[Pass]) -> int:
    kinds = [each.kind for each in timeline]
    return kinds.count("decode") + ("prefill" in kinds)


def _validity(trace: Trace) -> Validity:
    assert trace.recipe.constraint is not None
    if trace.finish != "stop":
        cause = {"length": "the length limit cut it", "cancelled": "it was stopped"}
        return Validity(
            status="incomplete", detail=cause.get(str(trace.finish), "no token could follow")
        )
    (found,) = trace.recipe.constraint.validity([trace.text])
    if found.status == "invalid" and trace.tokens[-1] not in trace.end_tokens:
        return Validity(status="incomplete", detail="a stop string cut it")
    return found


class Judge:
    """Checks one run's output, once. Whoever asks for its trace waits for that, not the loop."""

    _found: Validity | None = None

    def judged(self, trace: Trace) -> Trace:
        if trace.constraint is None or not trace.finish:
            return trace
        validity = self._found = self._found or _validity(trace)
        doubt = [f"The output is {validity.status}: {validity.detail}."]
        doubt *= validity.status in ("incomplete", "invalid")
        constraint = trace.constraint.model_copy(update={"validity": validity})
        warnings = trace.warnings + doubt
        return trace.model_copy(update={"constraint": constraint, "warnings": warnings})


@functools.cache
def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("torch", "transformers", "numpy")}

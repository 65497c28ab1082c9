"""A trace: what happened in a run, as plain data."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from engine.constraints.base import Enforcement
from engine.errors import DecodingError
from engine.models.spec import ModelInfo
from engine.options import Frozen
from engine.records.choice import Choice, Finish
from engine.records.detail import Detail
from engine.records.obstacle import Obstacle
from engine.records.opening import Opening
from engine.records.recipe import Recipe
from engine.records.search import Finalist
from engine.records.steps import Pass, Step
from engine.records.verdict import Verdict
from engine.records.version import VERSION, known_version
from engine.records.views import TOKEN_COLUMNS, token_rows, token_strip
from engine.samplers.maths import percent
from engine.vocabulary import Piece

if TYPE_CHECKING:
    from pandas import DataFrame

_REPR_CHARACTERS = 200


class Trace(Frozen):
    """The text, and every step that led to it. It needs no model or tokenizer to be read."""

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
    opening: Opening = Field(Opening(), exclude_if=lambda opening: opening == Opening())
    reused_tokens: int  # of the prompt and the forced tokens, taken from an earlier run's cache
    end_tokens: list[int]
    constraint: Enforcement | None = None
    verdict: Verdict | None = None  # on a text that was scored to its end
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

    def detail_at(self, position: int) -> Detail | None:
        """That of the step which wrote `position`, unless the last step's covers the whole run."""
        if self.steps and (last := self.steps[-1].detail) and last.covers_run:
            return last
        writers = (step for step in self.steps[::-1] if step.choices and step.position <= position)
        return next((step.detail for step in writers), None)

    def reason(self, position: int) -> str:
        """Why the token at `position` was written, in the strategy's own terms."""
        if not 0 <= position < len(choices := self.choices):
            raise DecodingError(f"This run has no token at position {position}.", "position")
        choice, strategy = choices[position], self.recipe.strategy
        if choice.token is None:
            return self.finish_detail
        if choice.forced and (choice.token != choice.picked or not strategy.replayable):
            return "It was given, and not chosen in this run."
        if choice.jumped:
            return "The constraint forces this text, so jump-forward wrote it."
        reason = strategy.reason(
            choice, self.detail_at(position), lambda id: f"“{self.pieces[id].label}”"
        )
        if (
            strategy.replaces_logits
            or choice.likelier
            or choice.logprob is None
            or choice.rank == 1
        ):
            return reason
        alone = f"{percent(math.exp(choice.logprob))}, at rank {choice.rank:,}"
        cause = "constraint and the samplers" if self.constraint else "samplers"
        return f"{reason} The {cause} put it first: the model alone gave it {alone}."

    @property
    def jumped(self) -> list[int]:
        """The positions of the tokens that jump-forward wrote."""
        return [position for position, choice in enumerate(self.choices) if choice.jumped]

    @property
    def passes_saved(self) -> int:
        """How many fewer passes jump-forward took than one for each position after the prefix."""
        written = self.choices[len(self.recipe.prefix) :]
        if not (self.recipe.strategy.jumps and any(choice.jumped for choice in written)):
            return 0
        return max(0, len(written) - self.passes)

    @property
    def beams(self) -> tuple[Finalist, ...]:
        """A finished beam search's texts and scores, best first."""
        return self.steps[-1].search.ranking if self.steps and self.steps[-1].search else ()

    @property
    def obstacles(self) -> dict[int, Obstacle]:
        """For a scored text, by position: what keeps its recipe from writing that token."""
        found = ((step.position, step.detail) for step in self.steps)
        return {position: detail for position, detail in found if isinstance(detail, Obstacle)}

    def verdict_from(self, obstacles: Mapping[int, Obstacle], settings: Recipe) -> Verdict:
        """The verdict under `settings`, which meet these obstacles."""
        pieces = [self.pieces[token] for token in self.tokens]
        ends = [token in self.end_tokens for token in self.tokens]
        return Verdict.of(obstacles, pieces, ends, settings, self.opening.lead)

    @property
    def first_token_seconds(self) -> float | None:
        """The time to the first token after the recipe's prefix."""
        given = len(self.recipe.prefix)
        chosen = (step for step in self.steps if step.position + len(step.choices) > given)
        return next((step.seconds for step in chosen), None)

    @property
    def tokens_per_second(self) -> float | None:
        """The rate without the prompt, and so without the first token, which its pass gives."""
        start, count = self.first_token_seconds, len(self.tokens) - len(self.recipe.prefix) - 1
        if start is None or count <= 0:
            return None
        if not any(each.start >= start for each in self.timeline):
            # The strategy showed nothing until its work was done, so count from the prompt's end.
            prefills = (each for each in self.timeline if each.kind == "prefill")
            start = max((each.start + each.seconds for each in prefills), default=0.0)
        elapsed = self.steps[-1].seconds - start
        return count / elapsed if elapsed > 0 else None

    def check(self) -> None:
        """Raise `DecodingError` if the parts of this trace contradict each other."""
        choices = self.choices
        details = [step.detail for step in self.steps if step.detail]
        named = set(self.tokens).union(*(step.named for step in self.steps))
        try:
            if self.tokens != [choice.token for choice in choices if choice.token is not None]:
                raise DecodingError("its steps do not spell its tokens")
            if not all(choice.is_possible for step in self.steps for choice in step.choices):
                raise DecodingError("a probability or a count is out of range")
            if not named <= self.pieces.keys():
                raise DecodingError("it lacks the text of some tokens")
            for kind in {type(detail) for detail in details}:
                kind.check_steps([detail for detail in details if type(detail) is kind])
        except DecodingError as error:
            raise DecodingError(f"The trace is damaged: {error}.") from None

    def to_frame(self) -> "DataFrame":
        """A pandas table with a row for each token."""
        import pandas

        self.check()
        rows = token_rows(self.choices, self.pieces, self.opening.lead)
        frame = pandas.DataFrame(rows, columns=[*TOKEN_COLUMNS])
        return frame.astype(TOKEN_COLUMNS)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        long = len(self.text) > _REPR_CHARACTERS
        yield "text", self.text[: _REPR_CHARACTERS - 1] + "…" if long else self.text
        yield "tokens", len(self.tokens)
        yield "finish", self.finish
        yield "strategy", self.recipe.strategy.type
        yield "seed", self.recipe.seed
        yield "model", self.model.name
        if self.warnings:
            yield "warnings", self.warnings

    def _repr_html_(self) -> str:
        """What a notebook shows: the tokens, shaded by how surprising each was."""
        self.check()
        caption = (
            f"{self.model.name}, {self.recipe.strategy.label}, seed {self.recipe.seed}. "
            f"{self.finish_detail}"
        )
        verdict = [self.verdict.message] if self.verdict else []
        return token_strip(self.choices, self.pieces, [caption, *verdict, *self.warnings])

"""Scoring: the model reads a given text, and each token is judged as if it had been written."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt, SerializeAsAny, TypeAdapter, field_validator

from engine.constraints import Mask
from engine.errors import quoted
from engine.extend import Branch, DecodingError, Outcome, Rounds, Run, Strategy
from engine.limits import bounded_text
from engine.records import Obstacle
from engine.samplers import percent, rank_of
from engine.strategies.sample import Sample

_IDS = TypeAdapter(tuple[NonNegativeInt, ...])
_MOST_CASES = 64  # ways in which a chain's coins can fall


class Score(Strategy):
    """Reads `text`, which is text or token ids, in prefill passes. It writes nothing of its own.

    `under` is the strategy that is asked whether it could have written the text.
    """

    title = "Scoring"
    needs = "the probability of every token"
    resumable = False
    type: str = "score"
    text: str | tuple[int, ...] = ""
    under: Annotated[SerializeAsAny[Strategy], BeforeValidator(Strategy.parse)] = Sample()

    @field_validator("text", mode="before")
    @classmethod
    def _text_or_ids(cls, given: Any) -> Any:
        if isinstance(given, str):
            return bounded_text(given)
        try:
            return _IDS.validate_python(given.tolist() if hasattr(given, "tolist") else given)
        except ValueError:
            raise DecodingError(f"Expected text or token ids; got {quoted(given)}.") from None

    @field_validator("under")
    @classmethod
    def _writes(cls, under: Strategy) -> Strategy:
        return under.under if isinstance(under, Score) else under

    def rounds(self, run: Run) -> Rounds[None]:
        def read(branch: Branch) -> Obstacle | None:
            outcome, token = branch.outcome, branch.forced_token
            assert token is not None
            branch.append(self.pick(outcome))
            if len(branch.tokens) == len(run.forced):
                branch.end("stop", "The whole text was read.")
            return self.obstacle(outcome, token)

        yield from run.prefill(self.pick, append=read)

    def obstacle(self, outcome: Outcome, token: int) -> Obstacle | None:
        """What keeps `token` from being written here, whatever the seed."""
        if self._can_take(outcome, token) or any(
            self._can_take(case, token) for case in _other_cases(outcome)
        ):
            return None
        if (index := outcome.remover(token)) is not None:
            # The mask counts characters within the token, which a verdict on a text must say.
            removal = outcome.removal(token).replace(": character ", ": its character ", 1)
            reason = removal + _demotion(outcome, token, index)
            stage = outcome.chain.stages[index]
            if isinstance(stage, Mask):
                if stage.is_other_spelling(token, outcome.chain.context):
                    return Obstacle(cause="jump_forward", reason=reason)
                if stage.allowed(outcome.chain.context, len(outcome.logits))[token]:
                    return Obstacle(cause="near_miss", reason=reason)
            return Obstacle(cause=stage.type, reason=reason)
        if outcome.logits[token] == float("-inf"):
            return Obstacle(cause="model", reason="The model gives it no probability.")
        return Obstacle(
            cause="greedy",
            reason=f"Greedy decoding takes rank 1, with {percent(outcome.probs.max())}; this has "
            f"{percent(outcome.probs[token])}, at rank {rank_of(outcome.logits, token):,}."
            f"{_demotion(outcome, token, len(outcome.chain.stages))}",
        )

    def _can_take(self, outcome: Outcome, token: int) -> bool:
        return token == outcome.argmax if self.takes_best else outcome.logits[token] > float("-inf")

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax if self.takes_best else outcome.token

    @property
    def given_text(self) -> str | tuple[int, ...]:
        return self.text

    @property
    def takes_best(self) -> bool:
        """A search also draws nothing, but it may take any token that the chain leaves."""
        return self.under.takes_best and self.under.replayable

    @property
    def label(self) -> str:
        return self.under.label

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.under.is_plain:
            return ()
        name = (self.under.title or self.under.type).lower()
        return (f"The text is judged by the constraint and the samplers, and not by {name}.",)


def _demotion(outcome: Outcome, token: int, stages: int) -> str:
    """Which of the first `stages` lowered the token's rank the most. It is often the real cause."""
    ranks = [rank_of(column, token) for column in outcome.columns[: stages + 1]]
    falls = [after - before for before, after in itertools.pairwise(ranks)]
    if max(falls, default=0) <= 0:
        return ""
    index = falls.index(max(falls))
    title = outcome.chain.stages[index].title()
    return f" Before that, {title} moved it from rank {ranks[index]:,} to {ranks[index + 1]:,}."


def _other_cases(outcome: Outcome) -> list[Outcome]:
    """The step with each fall of the coins that its stages toss. Most chains toss none."""
    chain = outcome.chain
    cases = [stage.cases() for stage in chain.stages]
    if all(len(each) == 1 for each in cases):
        return []
    falls = itertools.islice(itertools.product(*cases), _MOST_CASES)
    return [replace(chain, stages=stages).apply(outcome.columns[0]) for stages in falls]

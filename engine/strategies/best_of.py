"""Reranking: draw several whole texts, and keep the best.

By `vote` it is self-consistency (Wang et al., 2022). By `mbr` it is minimum Bayes risk decoding
(Eikema and Aziz, 2020), in which the samples stand in for the unknown reference.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import field_validator

from engine.extend import (
    Branch,
    Choice,
    DecodingError,
    Detail,
    Frozen,
    Resources,
    Rounds,
    Run,
    Strategy,
    TokenLabel,
    parameter,
    percent,
)
from engine.limits import LIMITS, at_most
from engine.texts.agreement import pairwise_chrf
from engine.texts.extractors import EXTRACTORS

By = Literal["logprob", "mbr", "vote"]
_BY_NAME = {"logprob": "log-probability", "mbr": "MBR", "vote": "vote"}
_WON_BY = {
    "logprob": "the highest log-probability",
    "mbr": "the most agreement with the others",
    "vote": "the answer with the most votes",
}


class Candidate(Frozen):
    text: str
    finish: str
    logprob: float  # under the model: the sum ÷ length^penalty
    score: float  # that log-probability, its mean agreement, or its answer's votes
    answer: str = ""  # what it voted for
    usable: bool = True  # if not, it ranks after every text that is


class Reranking(Detail):
    """`agreement[i][j]` is the chrF of text i against text j; in a vote, 100 for equal answers."""

    covers_run = True
    type: str = "reranking"
    by: By
    candidates: tuple[Candidate, ...]
    agreement: tuple[tuple[float, ...], ...]
    winner: int

    @property
    def verdict(self) -> str:
        """Why the winner won, as a sentence."""
        winner = self.candidates[self.winner]
        merit = _WON_BY["logprob" if self.by == "vote" and not winner.answer else self.by]
        if any(other.score > winner.score for other in self.candidates):
            merit += ", among the texts that reached a valid end"
        return f"Text {self.winner + 1} of {len(self.candidates)} is kept: it has {merit}."

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        for each in details:
            sizes = {len(each.candidates), len(each.agreement), *map(len, each.agreement)}
            if len(sizes) > 1 or not 0 <= each.winner < len(each.candidates):
                raise DecodingError("its candidates and their scores do not match")


class BestOf(Strategy):
    """Draws n texts, and keeps the likeliest, the most typical (MBR) or the commonest answer."""

    title = "Best of n"
    replayable = resumable = False
    type: str = "best_of"
    n: int = parameter(4, "How many texts are drawn.", (1, 16, 1), ge=1)
    by: By = parameter(
        "logprob", "The model's log-probability, mean chrF with all texts, or a vote."
    )
    length_penalty: float = parameter(
        1.0,
        "1 takes the mean log-probability, and 0 the sum.",
        (0, 2, 0.1),
        {"by": ("logprob",)},
        ge=-10,
        le=10,
    )
    answer: Literal["whole text", "last number", "first word", "last word", "last line"] = (
        parameter("whole text", "The part of a text that is its vote.", only={"by": ("vote",)})
    )

    @field_validator("n")
    @classmethod
    def _few_enough(cls, n: int) -> int:
        at_most(n, LIMITS.candidates, "candidates")
        return n

    def rounds(self, run: Run) -> Rounds[None]:
        root = yield from run.prefill(self.pick)
        if root.finish:
            return
        branches = [root.fork() for _ in range(self.n)]
        while True:
            for sample, branch in enumerate(branches):
                if not branch.finish:
                    branch.append(branch.outcome.draw(sample))
            if not (live := [branch for branch in branches if not branch.finish]):
                break
            yield run.step(live[0], provisional=True)
            run.keep(*live)
            yield from run.forward(*live)

        reranking = self._reranked(branches)
        if self.by == "vote" and not any(each.answer for each in reranking.candidates):
            run.warnings.append(
                f"No text has a {self.answer} to vote with, so the likeliest is kept."
            )
        if self.n > 1 and len({branch.tokens for branch in branches}) == 1:
            run.warnings.append(
                f"All {self.n} draws gave the same text, so there was nothing to rank."
            )
        yield run.step(branches[reranking.winner], reranking)

    def _reranked(self, branches: Sequence[Branch]) -> Reranking:
        texts, logprobs = [branch.text for branch in branches], list(map(self._logprob, branches))
        answers = self._answers(branches) if self.by == "vote" else [""] * self.n
        if self.by == "vote":
            agreement = [[100.0 if a and a == b else 0.0 for b in answers] for a in answers]
            scores = [float(answers.count(answer) if answer else 0) for answer in answers]
        else:
            agreement = pairwise_chrf(texts)
            scores = list(map(statistics.fmean, agreement)) if self.by == "mbr" else logprobs
        merits = list(zip(map(_is_usable, branches), scores, logprobs, strict=True))
        rows = zip(branches, logprobs, scores, answers, strict=True)
        return Reranking(
            by=self.by,
            candidates=[
                Candidate(
                    text=b.text,
                    finish=b.finish,
                    logprob=logprob,
                    score=score,
                    answer=answer,
                    usable=_is_usable(b),
                )
                for b, logprob, score, answer in rows
            ],
            agreement=agreement,
            winner=merits.index(max(merits)),
        )

    def _logprob(self, branch: Branch) -> float:
        """Forced tokens are the same in every text, so they do not count."""
        drawn = [c.logprob for c in branch.choices if c.logprob is not None and not c.forced]
        return math.fsum(drawn) / math.pow(max(1, len(drawn)), self.length_penalty)

    def _answers(self, branches: Sequence[Branch]) -> list[str]:
        """A text that was cut off has not given its answer, so it votes only if none has ended."""
        voters = [branch for branch in branches if branch.finish == "stop"] or branches
        return [EXTRACTORS[self.answer](b.text) if b in voters else "" for b in branches]

    def equip(self, run: Run, resources: Resources) -> None:
        pairwise_chrf([])  # importing sacrebleu must not hold up the scheduler

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        drawn = f"It was drawn at random, with a chance of {percent(choice.prob)}"
        if not isinstance(detail, Reranking):
            return f"{drawn}. The texts had not been ranked yet."
        return f"{drawn}. {detail.verdict}"

    @property
    def label(self) -> str:
        return f"best of {self.n} by {_BY_NAME[self.by]}"

    @property
    def parallel_texts(self) -> int:
        return self.n


def _is_usable(branch: Branch) -> bool:
    """A dead end ranks last. So does a text that the length limit cut, under a constraint."""
    return branch.finish == "stop" or (branch.finish == "length" and not branch.path.chain.masked)

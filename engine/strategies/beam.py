"""Beam search, as transformers runs it, and its diverse groups (Vijayakumar et al., 2016).

At each step every live beam proposes its best next tokens. Of all those candidates, the best
`width` that go on are the new beams. One that ends, and is among the best `width` overall, joins
the pool of finished texts. Groups do this in turn, and a token scores less for each beam of an
earlier group that took it.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from engine.extend import (
    Branch,
    Choice,
    DecodingError,
    Detail,
    ModelSpec,
    Outcome,
    Rounds,
    Run,
    Stage,
    Strategy,
    TokenLabel,
    parameter,
    percent,
    ranked,
)
from engine.limits import LIMITS, at_most
from engine.records import Finalist, Hypothesis, Search


@dataclass(eq=False)
class _Kept:
    """A text that is live or in the pool."""

    id: int
    branch: Branch
    running: float = 0.0  # the sum of log-probabilities, less any diversity penalty
    score: float = 0.0  # `running`, normalised for length

    @property
    def merit(self) -> tuple[bool, float]:
        """Under a constraint, a text that the length limit cut ranks after every whole one."""
        return self.branch.path.chain.masked and self.branch.finish == "stop", self.score


@dataclass(eq=False)
class _Candidate:
    """A live beam plus one token."""

    id: int
    parent: _Kept
    token: int
    running: float
    score: float
    finishes: bool
    cutoff: float | None = None  # if it is pruned, the running score that it had to beat

    def record(self, group: int) -> Hypothesis:
        kept: Literal["finished", "live"] = "finished" if self.finishes else "live"
        return Hypothesis(
            id=self.id,
            parent=self.parent.id,
            token=self.token,
            group=group,
            running=self.running,
            score=self.score,
            status=kept if self.cutoff is None else "pruned",
            cutoff=self.cutoff,
        )


@dataclass
class _Group:
    live: list[_Kept]
    pool: list[_Kept] = field(default_factory=list)  # finished, best first
    ending: str = ""  # why it has stopped


class Beam(Strategy):
    """Keeps the likeliest few texts at each step, and returns the best that finishes.

    A text scores its summed log-probability ÷ length^penalty, the end token counted.
    """

    title = "Beam search"
    draws = replayable = resumable = False
    step_detail = Search
    type: str = "beam"
    beams: int = parameter(4, "How many texts go on at each step.", (1, 16, 1), ge=1)
    length_penalty: float = parameter(
        1.0, "0 is none; higher favours longer texts.", (-2, 3, 0.1), ge=-10, le=10
    )
    early_stopping: Literal[False, True, "never"] = parameter(
        False,
        (
            "With a full pool: true stops at once, false when no beam looks better, never when "
            "none can be."
        ),
    )
    groups: int = parameter(1, "Groups take turns, and avoid each other's tokens.", (1, 8, 1), ge=1)
    diversity_penalty: float = parameter(
        0.0,
        "Subtracted for each earlier group's beam on the same token.",
        (0, 5, 0.1),
        ge=0,
        le=1000,
    )

    @field_validator("beams")
    @classmethod
    def _few_enough(cls, beams: int) -> int:
        at_most(beams, LIMITS.beams, "beams")
        return beams

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.beams % self.groups:
            raise DecodingError(f"{self.beams} beams cannot be shared among {self.groups} groups.")
        return self

    def rounds(self, run: Run) -> Rounds[None]:
        best = yield from run.prefill(self.pick)
        if best.finish:
            return
        root, ids = _Kept(0, best), itertools.count(1)
        groups = [_Group(live=[root]) for _ in range(self.groups)]
        # As in transformers, a token that the model forces after its start counts in the length.
        for length in itertools.count(len(run.prompt) if run.source else 1):
            taken, hypotheses = Counter[int](), list[Hypothesis]()
            for number, group in enumerate(groups):
                if group.ending:
                    continue
                candidates = self._best_candidates(group.live, taken, length, ids)
                kept = _extended(self._prune(candidates))
                group.live = [beam for beam in kept if not beam.branch.finish]
                finished = [beam for beam in kept if beam.branch.finish]
                group.pool = _best_first(group.pool + finished)[: self._width]
                group.ending = self._ending(group, finished, length)
                taken.update(b.branch.tokens[-1] for b in kept if b.branch.finish != "stop")
                hypotheses += [candidate.record(number) for candidate in candidates]

            live = [beam.branch for group in groups if not group.ending for beam in group.live]
            pool = _best_first([beam for group in groups for beam in group.pool])
            search = Search(hypotheses=hypotheses, pool=[beam.id for beam in pool])
            if not live:
                break
            best = live[0]
            yield run.step(best, search, provisional=True)
            run.keep(*live)
            yield from run.forward(*live)

        if pool:
            best = pool[0].branch
        else:
            best.append(None)  # no token could follow any beam
        ending = {"ranking": tuple(map(_finalist, pool)), "ending": _why_it_ended(groups)}
        yield run.step(best, search.model_copy(update=ending))

    def _best_candidates(
        self, beams: Sequence[_Kept], taken: Counter[int], length: int, ids: Iterator[int]
    ) -> list[_Candidate]:
        """Best first. `taken` counts the tokens that earlier groups took at this step."""
        # Enough that `width` go on even if every beam proposes every end token.
        wanted = self._width * max(2, 1 + len(beams[0].branch.path.rules.end_tokens))
        proposals = []
        for beam in beams:
            if beam.branch.outcome.dead_end:
                continue
            logprobs = beam.branch.outcome.logprobs
            logprobs[list(taken)] -= [self.diversity_penalty * count for count in taken.values()]
            proposals += [
                (beam.running + float(logprobs[token]), beam, token)
                for token in ranked(logprobs, wanted).tolist()
            ]
        proposals.sort(key=lambda proposal: -proposal[0])
        return [
            _Candidate(
                next(ids),
                beam,
                token,
                running,
                score=self.normalised(running, length),
                finishes=bool(beam.branch.peek(token).finish),
            )
            for running, beam, token in proposals[:wanted]
        ]

    def _prune(self, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        """The candidates that are kept. Each of the others gets its `cutoff`."""
        going_on = [candidate for candidate in candidates if not candidate.finishes]
        for candidate in going_on[self._width :]:
            candidate.cutoff = going_on[self._width - 1].running
        # One that finishes competes with all of the candidates, as in transformers.
        for candidate in candidates[self._width :]:
            if candidate.finishes:
                candidate.cutoff = candidates[self._width - 1].running
        return [candidate for candidate in candidates if candidate.cutoff is None]

    def _ending(self, group: _Group, finished: Sequence[_Kept], length: int) -> str:
        """Why `group` stops after this step, which ended `finished`; empty if it goes on."""
        if not group.live:
            cut = any(beam.branch.finish == "length" for beam in (*finished, *group.pool))
            return "It reached the length limit." if cut else "No beam could go on."
        if len(group.pool) < self._width:
            return ""
        if self.early_stopping is True:
            return "The pool was full."
        best = group.live[0]
        if self.early_stopping == "never" and self.length_penalty > 0:
            length += best.branch.path.room  # its score could rise until the length limit
        if self.normalised(best.running, length) <= group.pool[-1].score:
            return "No live beam scored better than the worst in the pool."
        return ""

    @property
    def _width(self) -> int:
        """The beams in each group."""
        return self.beams // self.groups

    def normalised(self, running: float, length: int) -> float:
        return running / math.pow(length, self.length_penalty)

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        whole = "It is a part of the best whole text that the search found."
        if choice.likelier is None:
            return f"{whole} It was also the likeliest token here, with {percent(choice.prob)}."
        rival, prob = choice.likelier
        return (
            f"{whole} {label(rival)} was likelier here ({percent(prob)} against "
            f"{percent(choice.prob)}), but the texts that went on from it scored lower."
        )

    @property
    def label(self) -> str:
        in_groups = f" in {self.groups} groups" if self.groups > 1 else ""
        return f"beam search, width {self.beams}{in_groups}"

    @property
    def parallel_texts(self) -> int:
        return self.beams

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.groups > 1 and not self.diversity_penalty:
            return ("With no diversity penalty, every group finds the same texts.",)
        return ()

    def warnings_for(self, target: ModelSpec, chain: Sequence[Stage]) -> tuple[str, ...]:
        if target.top and any(stage.enabled for stage in chain):
            return (
                *self.warnings,
                "After samplers, beam scores leave out the tokens that the server does not list, "
                "so they are approximate. With no sampler they are exact.",
            )
        return self.warnings

    def generation_config(self) -> tuple[dict[str, Any], list[str]]:
        settings = {
            "num_beams": self.beams,
            "length_penalty": self.length_penalty,
            "early_stopping": self.early_stopping,
            "num_beam_groups": self.groups,
            "diversity_penalty": self.diversity_penalty,
        }
        caveat = "Beam groups need code from the hub in transformers 5."
        return settings, [caveat] if self.groups > 1 else []


def _extended(candidates: Sequence[_Candidate]) -> list[_Kept]:
    """Each candidate as a fork of its parent, in the same order."""
    branches: dict[_Candidate, Branch] = {}
    for parent in dict.fromkeys(candidate.parent for candidate in candidates):
        siblings = [candidate for candidate in candidates if candidate.parent is parent]
        children = parent.branch.children([sibling.token for sibling in siblings])
        branches.update(zip(siblings, children, strict=True))
    return [_Kept(each.id, branches[each], each.running, each.score) for each in candidates]


def _why_it_ended(groups: Sequence[_Group]) -> str:
    if len({group.ending for group in groups}) == 1:
        return groups[0].ending
    return " ".join(f"Group {number}: {group.ending}" for number, group in enumerate(groups, 1))


def _best_first(beams: Sequence[_Kept]) -> list[_Kept]:
    return sorted(beams, key=lambda beam: beam.merit, reverse=True)


def _finalist(beam: _Kept) -> Finalist:
    return Finalist(
        id=beam.id,
        tokens=beam.branch.tokens,
        text=beam.branch.text,
        running=beam.running,
        score=beam.score,
        finish=beam.branch.finish or "length",
    )

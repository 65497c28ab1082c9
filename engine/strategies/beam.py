"""Beam search, as transformers runs it, and its diverse groups (Vijayakumar et al., 2016)."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import field_validator, model_validator

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.tree import Node, Request, Scores
from engine.options import parameter
from engine.samplers.chain import Outcome
from engine.samplers.maths import Row, log_softmax, ranked
from engine.samplers.table import tabulate
from engine.steps import Choice, Finalist, Hypothesis, Search, Step
from engine.strategies.base import Strategy
from engine.strategies.path import Path
from engine.strategies.run import Move, Rounds, Run, choice_of


@dataclass(eq=False)
class _Beam:
    id: int
    parent: "_Beam | None"
    path: Path
    running: float = 0.0
    score: float = 0.0
    choice: Choice | None = None
    node: Node | None = None  # its last token, once that is in the tree


@dataclass
class _Group:
    live: list[_Beam]
    pool: list[_Beam] = field(default_factory=list)  # finished, best first
    ended: str = ""


class Beam(Strategy):
    """Keeps the likeliest few texts at each step, and returns the best that finishes.

    A text scores its summed log-probability ÷ length^penalty, the end token counted.
    """

    title, draws, replayable = "Beam search", False, False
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

    @property
    def label(self) -> str:
        return f"beam search, width {self.beams}" + f" in {self.groups} groups" * (self.groups > 1)

    @property
    def warnings(self) -> tuple[str, ...]:
        alike = self.groups > 1 and not self.diversity_penalty
        return ("With no diversity penalty, every group finds the same texts.",) * alike

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax

    def normalised(self, running: float, length: int) -> float:
        return running / math.pow(length, self.length_penalty)

    @property
    def resumable(self) -> bool:
        return False

    def rounds(self, run: Run) -> Rounds[None]:
        path, logits = yield from run.begin(self.pick)
        if path.finish:
            return
        root = _Beam(0, None, path, node=run.tip)
        groups, ids = [_Group([root]) for _ in range(self.groups)], itertools.count(1)
        rows, shown = {root: logits}, root
        for length in itertools.count(1):
            outcomes = {beam: beam.path.chain.apply(row) for beam, row in rows.items()}
            taken, tried = Counter[int](), list[Hypothesis]()
            for number, group in enumerate(groups):
                if not group.ended:
                    tried += self._advance(group, number, outcomes, taken, ids, length)
                    group.ended = self._ending(
                        group, length, length + group.live[0].path.room if group.live else 0
                    )
            live = [beam for group in groups if not group.ended for beam in group.live]
            pool = sorted(
                (beam for group in groups for beam in group.pool), key=_merit, reverse=True
            )
            search = Search(hypotheses=tuple(tried), pool=tuple(beam.id for beam in pool))
            if not live:
                yield self._last_move(run, search, groups, pool, shown, outcomes)
                return
            yield Move(live[0].path, _step(shown, live[0], search), provisional=True)
            shown = live[0]

            for beam in live:
                assert beam.parent is not None
                beam.node = run.tree.add(beam.path.tokens[-1], beam.parent.node)
            nodes = [beam.node for beam in live if beam.node]
            run.tree.keep(*nodes)  # a pruned branch gives its cache back
            scores: Scores = yield Request(run.tree, nodes)
            rows = dict[_Beam, Row](zip(live, scores.logits, strict=True))

    def _advance(
        self,
        group: _Group,
        number: int,
        outcomes: dict[_Beam, Outcome],
        taken: Counter[int],
        ids: Iterator[int],
        length: int,
    ) -> list[Hypothesis]:
        """One step of one group. `taken` counts the tokens of the groups before it."""
        width = self.beams // self.groups
        # Enough that `width` go on even if every beam offers every end token.
        wanted = width * max(2, 1 + len(group.live[0].path.rules.end_tokens))
        offers = []
        for beam in (beam for beam in group.live if not outcomes[beam].dead_end):
            chain, logits = outcomes[beam].chain, outcomes[beam].logits
            # With no sampler, a server's log-probabilities are exact as they come.
            exact = chain.partial and len(chain.stages) == 1
            logprobs = logits.copy() if exact else log_softmax(logits)
            logprobs[list(taken)] -= [self.diversity_penalty * count for count in taken.values()]
            offers += [
                (beam.running + float(logprobs[t]), beam, t)
                for t in ranked(logprobs, wanted).tolist()
            ]
        offers = sorted(offers, key=lambda offer: -offer[0])[:wanted]

        group.live, kept, new = [], [], []
        for rank, (running, parent, token) in enumerate(offers):
            path = parent.path.extend(outcomes[parent].after(token))
            new.append(
                beam := _Beam(next(ids), parent, path, running, self.normalised(running, length))
            )
            if rank < width if path.finish else len(group.live) < width:
                (group.pool if path.finish else group.live).append(beam)
                kept.append(beam)
        group.pool = sorted(group.pool, key=_merit, reverse=True)[:width]
        taken.update(beam.path.tokens[-1] for beam in kept if beam.path.finish != "stop")
        _record_choices(kept, outcomes)
        return [
            Hypothesis(
                id=beam.id,
                parent=parent.id,
                token=token,
                group=number,
                running=running,
                score=beam.score,
                status="pruned" if beam not in kept else "finished" if beam.path.finish else "live",
                # One that ends must be among the best `width` of all; one that goes on, of those
                # that do.
                cutoff=None
                if beam in kept
                else offers[width - 1][0]
                if beam.path.finish
                else group.live[-1].running,
            )
            for beam, (running, parent, token) in zip(new, offers, strict=True)
        ]

    def _ending(self, group: _Group, length: int, longest: int) -> str:
        if not group.live:
            cut = any(beam.path.finish == "length" for beam in group.pool)
            return "It reached the length limit." if cut else "No beam could go on."
        if len(group.pool) < self.beams // self.groups:
            return ""
        if self.early_stopping is True:
            return "The pool was full."
        hopeful = longest if self.early_stopping == "never" and self.length_penalty > 0 else length
        if self.normalised(group.live[0].running, hopeful) <= group.pool[-1].score:
            return "No live beam scored better than the worst in the pool."
        return ""

    def _last_move(
        self,
        run: Run,
        search: Search,
        groups: Sequence[_Group],
        pool: Sequence[_Beam],
        shown: _Beam,
        outcomes: dict[_Beam, Outcome],
    ) -> Move:
        ranking = tuple(
            Finalist(
                id=beam.id,
                tokens=beam.path.tokens,
                text=beam.path.text,
                running=beam.running,
                score=beam.score,
                finish=beam.path.finish or "length",
            )
            for beam in pool
        )
        search = search.model_copy(update={"ranking": ranking, "ending": groups[0].ended})
        if pool:
            return Move(pool[0].path, _step(shown, pool[0], search))
        outcome = outcomes[shown]
        path, choice = run.write(shown.path, outcome.columns[0], outcome, None)
        return Move(path, Step(position=len(path.tokens), choices=(choice,), search=search))


def _merit(beam: _Beam) -> tuple[bool, float]:
    """Under a constraint, a text that the length limit cut is worth less than any whole one."""
    return beam.path.chain.masked and beam.path.finish == "stop", beam.score


def _record_choices(beams: Sequence[_Beam], outcomes: dict[_Beam, Outcome]) -> None:
    for parent, outcome in outcomes.items():
        if children := [beam for beam in beams if beam.parent is parent]:
            table = tabulate(outcome, [beam.path.tokens[-1] for beam in children])
            for beam in children:
                beam.choice = choice_of(table, beam.path.tokens[-1], beam.path.tokens[-1])


def _step(before: _Beam, now: _Beam, search: Search) -> Step:
    """The choices that turn the text of `before` into that of `now`."""
    choices: list[Choice] = []
    while now is not before:
        if len(now.path.tokens) >= len(before.path.tokens):
            assert now.choice is not None
            choices.append(now.choice)
            now = now.parent or now
        else:
            before = before.parent or before
    return Step(position=len(now.path.tokens), choices=tuple(choices[::-1]), search=search)

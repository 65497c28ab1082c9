"""What a strategy works with, and what it says to the loop."""

from collections.abc import Callable, Generator, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from engine.drafters.base import Drafting
from engine.models.prefixes import Prefixes
from engine.models.tree import Model, Node, Prefill, Request, Scores, Tree
from engine.samplers.chain import Outcome
from engine.samplers.maths import Row
from engine.samplers.table import Table, tabulate
from engine.steps import Choice, Step
from engine.strategies.path import Path

if TYPE_CHECKING:
    from torch import Tensor

_FORCED_AT_ONCE = 128  # rows of logits held at one time while forced tokens are read


@dataclass(frozen=True)
class Move:
    """A step that was taken, and the output after it."""

    path: Path
    step: Step
    provisional: bool = False  # the text may still be taken back, so none of it is released


T = TypeVar("T")
# A strategy yields a request and is sent its scores, or yields a move and is sent nothing.
Rounds = Generator[Request | Move, Any, T]
Pick = Callable[[Outcome], int | None]
Choose = Callable[[Path, Row, int | None], tuple[Path, Choice]]  # the last is a forced token
LogitRows = MutableMapping[int, Row]  # by output position


class Run:
    """One recipe being decoded. `logits`, where given, is filled and serves forced positions."""

    def __init__(
        self,
        model: Model,
        prefixes: Prefixes,
        start: Path,
        forced: tuple[int, ...],
        logits: LogitRows | None,
    ) -> None:
        self.model = model
        self.prefixes = prefixes
        self.start = start
        self.prompt = start.chain.context.prompt
        self.forced = forced
        self.logits = logits
        self.tree = Tree(model)
        self.tip: Node | None = None  # the end of the scored path that a later run may reuse
        self.reused = 0
        self.ended = False
        self.drafting: Drafting | None = None
        self.helper: Model | None = None
        self.hidden: tuple[Tensor, ...] = ()

    @property
    def models(self) -> tuple[Model, ...]:
        """Those that must stay loaded."""
        others = self.drafting.models if self.drafting else filter(None, [self.helper])
        return () if self.ended else (self.model, *others)

    def begin(
        self,
        pick: Pick,
        layers: tuple[int, ...] = (),
        afresh: bool = False,
        choose: Choose | None = None,
    ) -> Rounds[tuple[Path, Row]]:
        """Read the prompt and write the forced tokens; return the path and its next logits.

        `hidden` is left with these `layers` of the nodes that were read. `afresh` takes no logits
        from a cache and, if `layers` are wanted, no keys either, so that every node is read.
        """
        force = choose or (lambda path, row, token: self.choose(path, row, pick, token))
        known: list[Row] = []
        while self.logits is not None and not afresh and len(known) < len(self.forced):
            if (row := self.logits.get(len(known))) is None:
                break
            known.append(row)
        tokens, path = self.prompt + self.forced, self.start
        for row in known:
            path = yield from self._force(path, row, force)
            if path.finish:
                return path, row

        # The first node whose logits are missing is scored again even if a cache holds it.
        first = len(self.prompt) + len(known) - 1
        self.tree, nodes = self.prefixes.open(
            self.model, () if afresh and layers else tokens[:first]
        )
        self.reused, self.tip = len(nodes), nodes[-1] if nodes else None
        for start in range(first, len(tokens), _FORCED_AT_ONCE):
            end = min(start + _FORCED_AT_ONCE, len(tokens))
            new = self.tree.extend(tokens[len(self.tree) : end], self.tip)
            scores: Scores = yield Prefill(self.tree, new, end - start, layers)
            self.tip, self.hidden = new[-1], _stacked(self.hidden, scores.hidden)
            self.prefixes.remember(self.tree, self.tip)
            for row in scores.logits:
                if path.finish or len(path.tokens) == len(self.forced):
                    return path, row
                path = yield from self._force(path, row, force)
        raise AssertionError("the last row of logits follows the last forced token")

    def _force(self, path: Path, logits: Row, choose: Choose) -> Rounds[Path]:
        after, choice = choose(path, logits, self.forced[len(path.tokens)])
        yield Move(after, Step(position=len(path.tokens), choices=(choice,)))
        return after

    def score_next(self, token: int) -> Rounds[Row]:
        """The logits after one more token."""
        node = self.tree.add(token, self.tip)
        scores: Scores = yield Request(self.tree, [node])
        self.tip = node
        row: Row = scores.logits[0]
        return row

    def choose(
        self, path: Path, logits: Row, pick: Pick, forced: int | None = None
    ) -> tuple[Path, Choice]:
        """Run the chain, take a token, and record both."""
        outcome = path.chain.apply(logits)
        return self.write(path, logits, outcome, pick(outcome), forced)

    def write(
        self,
        path: Path,
        logits: Row,
        outcome: Outcome,
        picked: int | None,
        forced: int | None = None,
    ) -> tuple[Path, Choice]:
        """Record a token that was taken from `outcome`."""
        if self.logits is not None:
            self.logits[len(path.tokens)] = logits.copy()  # a view would pin its whole batch
        token = picked if forced is None else forced
        table = tabulate(outcome, also=[token, picked])
        if token is None:
            dead = path.ended("dead_end", outcome.dead_end or "")
            return dead, Choice(token=None, picked=None, table=table)
        return path.extend(outcome.after(token)), choice_of(
            table, token, picked, forced is not None
        )

    def close(self) -> None:
        if self.drafting is not None:
            self.drafting.close()
        if self.tip is not None:
            self.prefixes.remember(self.tree, self.tip)


def choice_of(table: Table, token: int, picked: int | None, forced: bool = False) -> Choice:
    prob = table.columns[-1].probs[table.tokens.index(token)]
    return Choice(
        token=token,
        picked=picked,
        forced=forced,
        logprob=table.logprob(token),
        prob=prob,
        table=table,
    )


def _stacked(earlier: "tuple[Tensor, ...]", later: "tuple[Tensor, ...]") -> "tuple[Tensor, ...]":
    if not earlier:
        return later
    import torch

    return tuple(map(torch.cat, zip(earlier, later, strict=True)))

"""The first strategy API, which follows one path and has no branches. Plug-ins may still use it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from engine.decoding.branch import Branch
from engine.decoding.path import Path
from engine.decoding.run import Pick, Rounds, Run
from engine.models.tree import Model, Node, Request, Scores
from engine.records.choice import Choice
from engine.samplers.chain import Outcome
from engine.samplers.maths import Row
from engine.samplers.table import tabulate

if TYPE_CHECKING:
    from torch import Tensor

Choose = Callable[[Path, Row, int | None], tuple[Path, Choice]]  # the last is a forced token


class SinglePathRun(Run):
    """A `Run` with those methods too. It is what every strategy is given."""

    helper: Model | None = None  # a model that `Strategy.equip` loaded
    hidden: "tuple[Tensor, ...]" = ()  # the `layers` that `begin` was asked for

    @property
    def models(self) -> tuple[Model, ...]:
        return (*super().models, self.helper) if self.helper and not self.ended else super().models

    @property
    def tip(self) -> Node | None:
        """The end of the scored path."""
        return self._main.tip

    @tip.setter
    def tip(self, node: Node | None) -> None:
        self._main.tip = node

    def begin(
        self,
        pick: Pick,
        layers: tuple[int, ...] = (),
        afresh: bool = False,
        choose: Choose | None = None,
    ) -> Rounds[tuple[Path, Row]]:
        """`prefill`, which returns the path and its next logits."""
        last_row: list[Row] = []

        def append(branch: Branch) -> None:
            last_row[:] = [branch.logits.copy()]
            if choose is None:
                return branch.append(pick(branch.outcome))
            path, choice = choose(branch.path, last_row[0], branch.forced_token)
            if path.history:  # the plug-in may have amended the record that `write` made
                path.history.choice = choice
            branch.path, branch.given_logits = path, None
            return None

        branch = yield from self._prefill(append, tuple(layers), afresh, not afresh)
        if branch.finish:
            return branch.path, last_row[0]
        self.hidden = tuple(map(branch.hidden_states, layers))
        return branch.path, branch.logits.copy()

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
        token = picked if forced is None else forced
        choice = Choice.of(tabulate(outcome, [token, picked]), token, picked, forced is not None)
        if self._recorder:  # such a strategy may read or change `logits` before its move
            self._recorder.store_early(path.tokens, logits)
        return self.record(path, outcome, choice, logits), choice

"""The blackboard: probabilities typed by hand, through any chain."""

import math
from collections.abc import Sequence
from functools import cached_property

from markupsafe import Markup

from engine import Blackboard, Recipe, why_not
from engine.errors import Problem, in_field
from engine.extend import Outcome, Stage
from engine.samplers import Table, tabulate
from playground.features.learn import board_tree
from playground.features.learn.scene import BOARDS, LearnScene, LearnState
from playground.ui import chain, controls, labels
from playground.ui.actions import Shuffle
from playground.ui.cards import card, heading, token
from playground.ui.distribution import Distribution, Live, Row, packed_basis, rows_of
from playground.ui.markup import figure, join, problem, slot, tag
from playground.ui.state import Facts

_REASONS, _SOURCE = 6, "As typed"
at = LearnState.at
CHAIN = at("board_chain")


def layout() -> Markup:
    box = controls.area(at("board"), cls="code", rows=5, spellcheck="false")
    written = controls.text(at("written"), placeholder="cat dog cat")
    ready = [controls.button(n, LearnState.put(board=t, written="")) for n, t in BOARDS.items()]
    fields = [
        controls.field(at("board"), "A name and a probability on each line", box),
        controls.field(at("written"), "Already written, for the penalties and Mirostat", written),
    ]
    drawn = card(
        heading("What each sampler did", controls.button("Draw again", Shuffle(at("seed")))),
        figure("board", "The typed distribution after each sampler"),
        slot("board-reasons", "answer follows"),
    )
    kinds = [
        controls.button(name, board_tree.switch(is_tree), data_pressed=[at("on_tree"), is_tree])
        for name, is_tree in (("One step", False), ("A tree", True))
    ]
    on_tree = [at("on_tree")]
    typed = card(
        heading(
            "Blackboard",
            tag("div", ready, cls="tools", data_hide=on_tree),
            tag("div", kinds, cls="segments", role="group", aria_label="What the blackboard holds"),
        ),
        tag("div", fields, cls="board", data_hide=on_tree),
        tag("div", board_tree.inputs(), cls="board", data_show=on_tree),
    )
    cards = tag(
        "div", slot("board-chain", "live"), problem("chain"), chain.adder(CHAIN), cls="column"
    )
    return join(
        typed,
        tag("div", drawn, cards, cls="column", data_hide=on_tree),
        tag("div", board_tree.layout(), cls="board-tree", data_show=on_tree),
    )


class BoardScene(LearnScene):
    """A lesson's scene, which is the blackboard's while that is on show."""

    @property
    def shows_samplers(self) -> bool:
        return self.at_the_board and not self.ui.on_tree

    @cached_property
    def board(self) -> Blackboard:
        with in_field("board"):
            return Blackboard.read(self.ui.board)

    @cached_property
    def stages(self) -> Sequence[Stage]:
        return Recipe.model_validate({"prompt": "-", "chain": self.ui.board_chain}).chain

    @cached_property
    def outcome(self) -> Outcome:
        return self.board.run(self.stages, self.ui.written, self.ui.seed)

    @property
    def ids(self) -> range:
        return range(len(self.board.weights))

    @property
    def basis_name(self) -> str:
        return labels.digest((self.ui.board, self.ui.written, self.ui.seed))

    def rows(self, table: Table) -> tuple[Row, ...]:
        return rows_of(table, self.board.vocabulary.piece)

    def basis(self) -> bytes | None:
        if not self.at_the_board:
            return super().basis()
        if self.ui.on_tree:
            return None
        before = self.board.run((), self.ui.written, self.ui.seed)
        return packed_basis(
            self.basis_name, before, self.ids, len(self.ids), "draw", self.rows, _SOURCE
        )

    def problems(self) -> list[Problem]:
        return [] if self.at_the_board else self.borrowed.problems()

    def facts(self) -> Facts:
        if not self.at_the_board:
            return super().facts()
        if self.ui.on_tree:
            return board_tree.facts(self)
        stages = " → ".join(stage.label for stage in self.stages if stage.enabled) or "no sampler"
        caption = "Probabilities typed by hand", f"Settings: {stages}; seed {self.ui.seed}"
        return Facts(count=0, caption=caption)


def distribution(scene: BoardScene) -> Distribution | None:
    """While something is wrong it raises, and so the last picture stays."""
    if not scene.shows_samplers:
        return None
    ui, outcome, total = scene.ui, scene.outcome, sum(scene.board.weights)
    table = tabulate(outcome, scene.ids, len(scene.ids), _SOURCE)
    divided = f"The numbers add up to {total:g}, so each was divided by that. "
    hint = f"The logits are their logarithms, and the draw uses seed {ui.seed}."
    return Distribution(
        rows=scene.rows(table),
        columns=table.columns,
        written=None,
        picked=outcome.token,
        verb="drawn",
        cards=tuple(index for index, stage in enumerate(scene.stages) if stage.enabled),
        hint=hint if math.isclose(total, 1) else divided + hint,
        live=Live(path=str(CHAIN), chain=ui.board_chain, basis=scene.basis_name),
    )


def reasons(scene: BoardScene) -> Markup | None:
    if not scene.shows_samplers:
        return None
    board, outcome = scene.board, scene.outcome
    removed = [id for id in scene.ids if board.weights[id] and not outcome.probs[id]]
    lines = [
        tag("p", token(board.vocabulary.piece(id)), " ", why_not(outcome, id, outcome.token))
        for id in sorted(removed, key=lambda id: -board.weights[id])[:_REASONS]
    ]
    return join(tag("p", tag("b", outcome.dead_end)) if outcome.dead_end else None, lines)


def chain_cards(scene: BoardScene) -> Markup | None:
    return chain.cards(scene.ui.board_chain, CHAIN) if scene.shows_samplers else None

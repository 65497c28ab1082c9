"""The blackboard: probabilities typed by hand, through any chain."""

import math
from typing import Any

from markupsafe import Markup
from pydantic import ValidationError

from engine import Blackboard, DecodingError, Recipe, problems, why_not
from engine.errors import Problem
from engine.samplers import tabulate
from playground.components import controls
from playground.components.cards import card, count, heading, token
from playground.figures.columns import columns_figure
from playground.markup import chart, join, put, slot, tag
from playground.protocol import View, ViewRequest

EXAMPLES = {
    "Peaked": "Paris 0.92\nLyon 0.04\nNice 0.02\ncheese 0.015\nend 0.005",
    "Middling": "cat 0.4\ndog 0.3\nowl 0.15\nfox 0.1\nend 0.05",
    "Flat": "red 0.18\nblue 0.17\ngreen 0.17\ngold 0.16\ngrey 0.16\npink 0.16",
}
_REASONS = 6


def layout() -> Markup:
    box = controls.area("ui.board", cls="code", rows=5, spellcheck="false")
    written = controls.text("ui.written", placeholder="cat dog cat")
    typed = card(
        heading(
            "Blackboard",
            [controls.button(n, put(board=t, written="")) for n, t in EXAMPLES.items()],
        ),
        tag(
            "div",
            controls.field("ui.board", "A name and a probability on each line", box),
            controls.field(
                "ui.written", "Already written, for the penalties and Mirostat", written
            ),
            cls="board",
        ),
    )
    drawn = card(
        heading("What each sampler did", controls.button("Draw again", {"shuffle": "ui.seed"})),
        chart("board", "The typed distribution after each sampler"),
        slot("board-caption", "caption"),
        slot("board-reasons", "answer"),
    )
    return join(typed, drawn)


def fill(view: View, request: ViewRequest, text: str, written: str, chain: Any, seed: int) -> None:
    """While something is wrong, the last picture stays."""
    try:
        board = Blackboard.read(text)
    except DecodingError as error:
        view.problems.append(Problem("board", str(error)))
        return
    try:
        recipe = Recipe.model_validate({"prompt": "-", "chain": chain, "seed": seed})
        outcome = board.run(recipe.chain, written, seed)
    except (DecodingError, ValidationError) as error:
        view.problems += problems(error)
        return
    ids, drawn = range(len(board.weights)), outcome.token
    table = tabulate(outcome, ids, len(ids), "As typed")
    enabled = [index for index, stage in enumerate(recipe.chain) if stage.enabled]
    view.panels["board"] = columns_figure(
        request.canvas("board"),
        table,
        pieces={id: board.vocabulary.piece(id) for id in ids},
        marks={} if drawn is None else {drawn: "drawn"},
        highlight=drawn,
        on_column=[put(stage=index) for index in enabled],
    )
    total = sum(board.weights)
    view.panels["board-caption"] = join(
        tag(
            "b",
            outcome.dead_end or f"{outcome.kept[-1]} of {count(len(ids), 'token')} can be picked.",
        ),
        f" The numbers add up to {total:g}, so each was divided by that."
        * (not math.isclose(total, 1)),
        f" The logits are their logarithms, and the draw uses seed {seed}.",
    )
    removed = [id for id in table.tokens if board.weights[id] and not outcome.probs[id]]
    view.panels["board-reasons"] = join(
        tag("p", token(board.vocabulary.piece(id)), " ", why_not(outcome, id, drawn))
        for id in removed[:_REASONS]
    )

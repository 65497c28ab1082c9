import itertools
import json
import random

import plotly.graph_objects as go
import pytest

from engine import Engine
from playground.figures.canvas import Canvas
from playground.figures.tree import Box, Look, tree_figure
from playground.page import Page
from playground.palette import LIGHT
from tests.playground.visitor import Visitor


@pytest.fixture
def visitor(tiny_model, tiny_draft, tiny_heads):
    models = [tiny_model, tiny_draft]
    guest = Visitor(
        Page(Engine("cpu", models=models, heads=[tiny_heads]), models, tiny_draft), "speculate"
    )
    guest.recipe.update(prompt="The cat", max_tokens=8)
    return guest


def shown(visitor):
    return visitor.page.runs.get(visitor.ui["run"]).trace


@pytest.mark.parametrize(
    ("drafter", "accept"), [("medusa", "typical"), ("model", "ratio"), ("lookup", "exact")]
)
def test_every_step_of_every_round_draws(visitor, drafter, accept):
    visitor.ui.update(drafter=drafter, accept=accept)
    assert visitor.job("generate") == []
    for cursor in range(visitor.view()["facts"]["count"]):
        visitor.ui["cursor"] = cursor
        reply = visitor.view()
        assert reply["problems"] == []
        assert f"{accept} rule" in reply["panels"]["tree-head"]["html"]
    for name in ("tree", "mask", "curve", "tally"):
        go.Figure(json.loads(reply["panels"][name]["figure"]))


def test_step_adds_a_round_and_write_more_keeps_the_rounds(visitor):
    for rounds in (1, 2):
        visitor.job("step")
        assert len(shown(visitor).steps) == rounds + 1
        assert f"Round {rounds} of {rounds}" in visitor.view()["panels"]["place"]["html"]
    before = shown(visitor).tokens
    visitor.job("more")
    assert shown(visitor).tokens[: len(before)] == before
    assert all(step.round for step in shown(visitor).steps[1:])
    assert len(visitor.ui["branches"]) == 2


def test_a_model_without_heads_offers_a_way_on(visitor, tiny_draft):
    visitor.recipe["model"] = tiny_draft
    advice = visitor.view()["panels"]["advice"]["html"]
    assert "Use the automatic drafter" in advice
    assert f"python -m engine train medusa --model {tiny_draft}" in advice
    assert [field for field, _ in visitor.job("generate")] == ["strategy.drafter"]


def test_a_run_of_one_token_and_a_bad_budget_are_explained(visitor):
    visitor.recipe["max_tokens"] = 1
    visitor.job("generate")
    assert "no round took place" in visitor.view()["panels"]["tree-says"]["html"]
    assert "no round" in visitor.job("race")[0][1]
    visitor.ui["nodes"] = 65
    assert visitor.view()["problems"] == [
        ["strategy.nodes", "65 draft nodes is over the limit of 64."]
    ]


@pytest.mark.parametrize("reach", [1, 3, 12, 64])
@pytest.mark.parametrize("width", [340, 700])
def test_no_boxes_overlap_in_a_tree_of_64_nodes(reach, width):
    chance = random.Random(reach)
    parents = [-1, *(chance.randrange(max(0, n - reach), n) for n in range(1, 66))]
    boxes = [Box(parent, "token", "", "", Look("red", "red")) for parent in parents]
    layout = tree_figure(Canvas(width, LIGHT), boxes, 0)["layout"]
    places = [own[-1] for own in layout["meta"]["lights"].values()]
    assert all(x + w <= layout["width"] and y + h <= layout["height"] for x, y, w, h in places)
    assert reach > 1 or layout["width"] <= width + 10  # a chain folds; a bushy tree may scroll
    for (x, y, w, h), (a, b, _, _) in itertools.combinations(places, 2):
        assert abs(x - a) >= w >= 80 or abs(y - b) >= h

import itertools
import random
import re

import pytest

from engine import Engine
from engine.drafters import costs
from engine.drafters.lookup import Lookup
from playground.server.page import Page
from playground.ui.svg.tree import Box, Look, tree
from tests import tiny
from tests.playground.visitor import Visitor, svg_of, text_of, with_file


@pytest.fixture
def visitor(visit):
    return visit("speculate", max_tokens=8)


@pytest.mark.parametrize(
    ("drafter", "accept"), [("medusa", "typical"), ("model", "ratio"), ("lookup", "exact")]
)
def test_every_step_of_every_round_draws(visitor, drafter, accept):
    visitor.ui.update(drafter=drafter, accept=accept)
    assert visitor.job("generate") == []
    for cursor in range(visitor.view()["facts"]["count"]):
        visitor.ui["cursor"] = cursor
        panels = visitor.drawn()
        assert f"{accept} rule" in panels["tree-head"]
        assert all(svg_of(panels[name]).tag == "svg" for name in ("tree", "mask", "tally"))


def test_a_stepped_run_keeps_its_text_where_nodes_cost_more(visit, tiny_model, monkeypatch):
    def price(node):
        found = costs.Costs(tuple(1 + node * n for n in range(65)), 0.0)
        monkeypatch.setattr(costs, "measure", lambda *_, **__: found)

    visitor = visit("speculate", prompt="the cat sat, the cat sat", max_tokens=60)
    visitor.ui.update(drafter="auto", pick="greedy")
    price(0.0)
    while visitor.job("step") == [] and len(visitor.trace.steps) == len(visitor.trace.tokens):
        pass
    written = visitor.trace.tokens
    price(1.0)
    visitor.page = Page(visitor.page.engine, [tiny_model])
    assert visitor.job("restore") == []
    assert (visitor.trace.tokens, visitor.trace.warnings) == (written, [])


def test_step_adds_a_round_and_write_more_keeps_the_rounds(visitor):
    for rounds in (1, 2):
        visitor.job("step")
        assert len(visitor.trace.steps) == rounds + 1
        assert f"Round {rounds} of {rounds}" in visitor.panel("place")
    before = visitor.trace.tokens
    visitor.job("more")
    assert visitor.trace.tokens[: len(before)] == before
    assert all(step.round for step in visitor.trace.steps[1:])
    assert len(visitor.ui["branches"]) == 2


def test_a_model_without_heads_offers_a_way_on(visitor, tiny_draft):
    visitor.recipe["model"] = tiny_draft
    advice = visitor.panel("advice")
    assert "Use the automatic drafter" in advice
    assert f"python -m engine train medusa --model {tiny_draft}" in advice
    assert [field for field, _ in visitor.job("generate")] == ["strategy.drafter"]


def test_a_run_of_one_token_and_a_bad_budget_are_explained(visitor):
    visitor.recipe["max_tokens"] = 1
    visitor.job("generate")
    assert "no round took place" in visitor.panel("tree-says")
    assert "no round" in visitor.job("race")[0][1]
    visitor.ui["nodes"] = 65
    assert visitor.view()["problems"] == [
        ("strategy.nodes", "65 draft nodes is over the limit of 64.")
    ]


@pytest.mark.parametrize("reach", [1, 3, 12, 64])
@pytest.mark.parametrize("width", [340, 700])
def test_no_boxes_overlap_in_a_tree_of_64_nodes(reach, width):
    chance = random.Random(reach)
    parents = [-1, *(chance.randrange(max(0, n - reach), n) for n in range(1, 66))]
    boxes = [Box(str(n), parent, "token", "", "", Look("kept")) for n, parent in enumerate(parents)]
    drawing, places = svg_of(tree(width, boxes, 0)), []
    for node in drawing[1]:
        x, y = map(float, re.findall(r"[\d.]+", node.get("style")))
        left, top, w, h = (float(node[0].get(name)) for name in ("x", "y", "width", "height"))
        places.append((x + left, y + top, w, h))
    right, bottom = float(drawing.get("width")), float(drawing.get("height"))
    assert len(places) == 66
    assert all(x + w <= right and y + h <= bottom for x, y, w, h in places)
    assert reach > 1 or right <= width + 10  # a chain folds; a bushy tree may scroll
    for (x, y, w, h), (a, b, _, _) in itertools.combinations(places, 2):
        assert abs(x - a) >= w >= 80 or abs(y - b) >= h


def test_write_more_uses_the_drafter_on_the_page_and_the_branches_name_theirs(visitor):
    visitor.job("generate")
    before = visitor.trace.tokens
    visitor.ui["drafter"] = "lookup"
    assert visitor.job("more") == []
    assert (visitor.trace.recipe.strategy.drafter.type, visitor.trace.tokens[:8]) == (
        "lookup",
        before,
    )
    named = re.findall("(medusa|lookup), 7 nodes", text_of(visitor.drawn()["branches"]))
    assert named == ["medusa", "medusa", "lookup"]


def test_a_draft_model_with_other_tokens_offers_a_way_on(tiny_model, tmp_path):
    other = tiny.save(tmp_path / "other")
    file, swap = tmp_path / "other" / "tokenizer.json", {'"Q"': '"Z"', '"Z"': '"Q"'}
    file.write_text(
        re.sub('"[QZ]"', lambda found: swap[found[0]], file.read_text("utf-8")), "utf-8"
    )
    models = [tiny_model, other]
    guest = Visitor(Page(Engine("cpu", models=models), models, other), "speculate")
    guest.recipe.update(prompt="The cat", max_tokens=4)
    guest.ui["drafter"] = "model"
    assert "different tokens" in guest.job("generate")[0][1]
    guest.click("advice", "Use the automatic drafter")
    assert len(guest.trace.tokens) == 4


def test_the_studies_are_marked_stale_once_the_settings_change(page):
    guest = Visitor(page, "speculate")
    guest.recipe["model"] = guest.trace.recipe.model
    assert guest.panel("curve-stale") == guest.panel("tally-stale") == ""
    guest.ui["nodes"] = 3  # the curve covers every budget
    assert (guest.panel("curve-stale"), "Stale" in guest.panel("tally-stale")) == ("", True)
    guest.recipe["prompt"] = "Another"
    assert "Stale" in guest.panel("curve-stale")


def test_a_plugin_drafter_keeps_the_fields_of_the_trace_that_is_opened(
    own_registries, page, engine, tiny_model
):
    class Patient(Lookup):
        type: str = "patient"
        patience: int = 1

    strategy = {"type": "speculative", "drafter": {"type": "patient", "patience": 4}}
    recipe = {"model": tiny_model, "prompt": "The cat", "max_tokens": 6, "strategy": strategy}
    guest = with_file(page, engine.run(recipe).model_dump_json().encode())
    assert "patience = 4" in guest.panel("advice")
    assert guest.job("generate") == []
    assert guest.trace.recipe.strategy.drafter.patience == 4
    guest.click("advice", "Use its defaults")
    assert guest.job("generate") == []
    assert guest.trace.recipe.strategy.drafter.patience == 1

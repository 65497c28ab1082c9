import json
import re

import plotly.graph_objects as go
import pytest

from engine import Engine
from playground import examples
from playground.components import lanes, strategy
from playground.page import Page
from tests.playground.visitor import Visitor


@pytest.fixture
def page(tiny_model, tiny_draft, tiny_heads):
    return Page(
        Engine("cpu", models=[tiny_model, tiny_draft], heads=[tiny_heads]), [tiny_model, tiny_draft]
    )


def visit(page, tab):
    guest = Visitor(page, tab)
    guest.recipe.update(prompt="The cat", max_tokens=6)
    return guest


def drawn(guest):
    replies = [guest.view(slow=slow) for slow in (False, True)]
    assert [reply["problems"] for reply in replies] == [[], []]
    for panel in replies[0]["panels"].values():
        if "figure" in panel:
            go.Figure(json.loads(panel["figure"]))
    return {
        name: p.get("html", p.get("figure"))
        for reply in replies
        for name, p in reply["panels"].items()
    }


@pytest.mark.parametrize("task", examples.TASKS, ids=lambda task: task["title"])
def test_every_preset_runs_and_each_lane_opens_in_its_tab(page, task):
    guest = visit(page, "compare")
    guest.ui.update(lanes=[lanes.lane_of(each) for each in task["lanes"]], pasting=True)
    assert guest.job("generate") == []
    assert drawn(guest)["lanes"].count("Open lane") == len(task["lanes"])
    for id in guest.ui["runs"]:
        changes = page.tabs["compare"]._opener(page.runs.get(id))["set"]
        other = visit(page, changes.pop("tab"))
        other.recipe["chain"] = changes.pop("recipe.chain")
        for path, value in changes.items():
            *inner, key = path.split(".")[2:]
            (other.ui[inner[0]] if inner else other.ui)[key] = value
        assert "Run the new" not in drawn(other)["change"]


@pytest.mark.parametrize("kind", ["backtrack", "contrastive_search", "contrastive_decoding"])
def test_sample_shows_what_each_strategy_did(page, tiny_draft, kind):
    guest = visit(page, "sample")
    own = {"backtrack": {"phrases": ["e", "a"]}, "contrastive_decoding": {"amateur": tiny_draft}}
    guest.ui["strategy"] = strategy.usual(kind, **own.get(kind, {}))
    assert guest.job("generate") == guest.job("force", position=1, token=40) == []
    guest.ui["cursor"] = 3
    panels = drawn(guest)
    assert {
        "backtrack": "<del",
        "contrastive_search": "Confidence against similarity",
        "contrastive_decoding": "Expert against amateur",
    }[kind] in panels["strip"] + panels["terms"]
    page.runs.logits_of(guest.ui["run"]).clear()
    guest.job("rebuild")
    assert (
        json.loads(drawn(guest)["stages"])["data"][-1] == json.loads(panels["stages"])["data"][-1]
    )


def test_a_search_grows_by_steps_and_stays_within_its_width(page):
    guest = visit(page, "beam")
    guest.recipe["max_tokens"] = 32
    guest.ui["strategy"].update(beams=8, groups=2, diversity_penalty=1)
    for count in (1, 2):
        guest.job("step")
        assert drawn(guest)["place"] == f"Step {count} of {count}"
    guest.job("generate")
    for cursor in (0, 7, 31):
        guest.ui["cursor"] = cursor
        layout = json.loads(drawn(guest)["search"])["layout"]
        assert (layout["width"], layout["height"] < 480) == (900, True)


def test_a_fault_is_put_in_its_lane(page):
    guest = visit(page, "compare")
    guest.ui["lanes"][1]["chain"] = [{"type": "xtc"}]
    assert guest.job("generate") == [
        ["lanes.1.chain.0", "Lane 2: XTC needs a random draw, and beam search makes none."]
    ]
    guest.ui["lanes"] *= 2
    assert "limit of 6" in guest.job("generate")[0][1]
    guest.ui.update(vary="top_p.p", values="0.5, 2")
    assert guest.job("sweep")[0][0] == "sweep"


def test_the_last_step_shows_the_result_even_if_it_finished_earlier(page):
    guest = visit(page, "beam")
    guest.recipe.update(max_tokens=12, stop=["$"])
    guest.job("generate")
    trace = page.runs.get(guest.ui["run"]).trace
    assert len(trace.tokens) < len(trace.steps)
    assert re.findall(r"\nid (\d+)", drawn(guest)["strip"]) == list(map(str, trace.tokens))

import json

import pytest

from engine import Recipe
from engine.constraints.tasks import drawings
from playground.features.constrain.scene import put_in_form
from tests.playground.visitor import Elements, text_of

OPEN = {"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]}


@pytest.fixture
def visitor(visit):
    return visit("constrain", max_tokens=14)


def test_the_verdict_marks_the_whole_banned_word(visitor):
    visitor.ui["form"].update(type="ban", words=["Paris"])
    visitor.ui["text"] = "I love Paris"
    found = Elements(html := visitor.panel("verdict")).found
    assert [each["text"] for each in found if each["tag"] == "mark"] == ["Paris"]
    assert "It says 'Paris', which is banned." in text_of(html)


@pytest.mark.parametrize(
    ("rule", "switch", "new", "old"),
    [
        ({"type": "ban", "words": ["a"]}, "variants", "is banned too", "Only whole words"),
        ({"type": "format", "unit": "words", "max": 5}, "clean_end", "must end", "may run on"),
    ],
)
def test_the_editor_starts_with_a_switch_that_an_earlier_recipe_turns_off(
    visitor, rule, switch, new, old
):
    visitor.ui["form"]["type"] = rule["type"]
    assert new in visitor.panel("compiled")
    visitor.act([put_in_form(Recipe(prompt="-", constraint=rule).constraint).as_json()])
    assert visitor.ui["form"][switch] is False
    assert old in visitor.panel("compiled")


@pytest.mark.parametrize("panel", ["compiled", "closer"])
def test_one_click_closes_an_object_and_draws_it(visitor, panel):
    visitor.ui["form"]["json_schema"] = json.dumps(OPEN)
    assert (visitor.job("generate"), visitor.panel("automaton")) == ([], "")
    visitor.click(panel, "Close the object")
    assert json.loads(visitor.ui["form"]["json_schema"]) == OPEN | {"additionalProperties": False}
    drawn = visitor.drawn()
    assert "‹number›" in drawn["automaton"]
    assert "Close the" not in drawn["compiled"] + drawn["closer"]


@pytest.mark.parametrize(
    "fields",
    [
        {"json_schema": json.dumps(OPEN), "backend": "llguidance"},
        {"json_schema": json.dumps(OPEN | {"additionalProperties": True})},
        {"json_schema": json.dumps(OPEN | {"properties": {"n": {"$ref": "#"}}, "required": []})},
        {"json_schema": '{"type": "object"}'},
    ],
)
def test_closing_is_not_offered_where_it_would_draw_nothing(visitor, fields):
    visitor.ui["form"].update(fields)
    assert visitor.job("generate") == []
    drawn = visitor.drawn()
    assert "Close the" not in drawn["compiled"] + drawn["closer"]


def test_a_number_opens_out_while_the_text_is_inside(visitor):
    visitor.ui["form"].update(type="regex", pattern=r"ab-?(0|[1-9][0-9]*)")
    assert visitor.job("generate") == []
    run, inside = visitor.runs[0], []
    for cursor in range(len(run.choices)):
        visitor.ui["cursor"] = cursor
        found = Elements(visitor.panel("automaton-caption")).found
        inside.append("".join(each["text"] for each in found if each.get("class") == "written"))
    assert inside == [run.written(n + 1).decode()[2:] for n in range(len(run.choices))]
    assert inside[-1]


def test_an_automaton_that_is_not_drawn_says_why(visitor, monkeypatch):
    monkeypatch.setattr(drawings, "MOST_EDGES", 3)
    visitor.ui["form"].update(type="regex", pattern="not drawn")
    assert visitor.job("generate") == []
    assert "so it is not drawn" in visitor.drawn()["automaton-head"]

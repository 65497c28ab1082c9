import math
import re

import pytest

from playground.features.constrain import masking
from playground.features.constrain.scene import typed
from playground.ui import presets
from tests.playground.visitor import svg_of

LARGE = [
    {"type": "regex", "pattern": r"[\s\S]{1,300}"},
    {
        "type": "choice",
        "options": [f"{a}{b}!" for a in "abcdefghijklmnopqrstuvwxyz" for b in (a, "é")],
    },
    {"type": "regex", "pattern": "(a|b)*a(a|b){5}"},
    {"type": "regex", "pattern": "a*"},
]


@pytest.fixture
def visitor(visit):
    return visit("constrain", max_tokens=14)


@pytest.mark.parametrize(
    "rule",
    [*(row["constraint"] for row in presets.CONSTRAINTS), *LARGE],
    ids=lambda rule: rule["type"],
)
def test_every_step_draws_within_its_width(visitor, rule):
    visitor.ui["form"].update(typed(rule))
    assert visitor.job("generate") == []
    for cursor in range(visitor.view()["facts"]["count"]):
        visitor.ui["cursor"] = cursor
        reply = visitor.view(widths={"automaton": 1040})
        assert reply["problems"] == []
        drawing = reply["panels"]["automaton"]["text"]
        if "rules that the text is inside" not in reply["panels"]["automaton-head"]["text"]:
            assert not drawing or float(svg_of(drawing).get("width")) < 1500
    assert "masked" in visitor.drawn()["change"]


@pytest.mark.parametrize("depth", [2, 20], ids=["shallow", "deep"])
def test_a_recursive_grammar_shows_the_rules_around_the_token(visit, depth):
    levels = [f"level{n} ::= level{n + 1}" for n in range(depth)]
    rules = ['root ::= level0 ("," root)?', *levels, f"level{depth} ::= leaf", 'leaf ::= "<b>"']
    visitor = visit("constrain", max_tokens=2)
    visitor.ui["form"].update(type="grammar", syntax="gbnf", text="\n".join(rules))
    assert visitor.job("generate") == []
    visitor.ui["cursor"] = 0
    assert re.findall(r"<b>(\w+)</b>", visitor.drawn()["automaton"]) == ["root"]
    visitor.ui["cursor"] = 1
    shown = visitor.drawn()["automaton"]
    stack = ["root", *(f"level{n}" for n in range(depth + 1)), "leaf"]
    assert re.findall(r"<b>(\w+)</b>", shown) == (stack if depth == 2 else stack[:2] + stack[-8:])
    assert "&lt;b&gt;" in shown
    assert ("13 more rules" in shown) == (depth == 20)


def test_the_legal_share_is_the_models_probability_of_the_allowed_tokens(visitor, tiny_model):
    visitor.ui["form"].update(type="regex", pattern="[0-9]x")
    visitor.job("generate")
    run = visitor.runs[0]
    weights, find = (
        [math.exp(logit) for logit in run.logits[0]],
        visitor.page.engine.spec(tiny_model).vocabulary.find,
    )
    expected = sum(weights[find(digit)] for digit in "0123456789") / sum(weights)
    assert masking.legal_share(run.trace.choices[0]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("panel", ["free", "tried"])
def test_a_study_is_marked_stale_once_the_prompt_or_the_constraint_changes(visitor, panel):
    visitor.ui["form"].update(type="regex", pattern="[0-9]x")
    assert visitor.job("generate") == visitor.job("try") == []
    for holder, key in ((visitor.recipe, "prompt"), (visitor.ui["form"], "pattern")):
        assert "Stale" not in visitor.panel(panel)
        holder[key] += "y"
        assert "Stale" in visitor.panel(panel)
        holder[key] = holder[key][:-1]

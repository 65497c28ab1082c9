import math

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
        assert not drawing or float(svg_of(drawing).get("width")) < 1500
    assert "masked" in visitor.drawn()["change"]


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

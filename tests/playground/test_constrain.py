import json
import math

import plotly.graph_objects as go
import pytest

from engine import Engine
from playground import examples
from playground.components import constraint, masking
from playground.page import Page
from tests.playground.visitor import Visitor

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
def visitor(tiny_model):
    guest = Visitor(Page(Engine("cpu", models=[tiny_model]), [tiny_model]), "constrain")
    guest.recipe.update(prompt="The cat", max_tokens=14)
    return guest


@pytest.mark.parametrize(
    "rule",
    [*(row["constraint"] for row in examples.CONSTRAINTS), *LARGE],
    ids=lambda rule: rule["type"],
)
def test_every_step_draws_within_its_width(visitor, rule):
    visitor.ui["form"].update(constraint.typed(rule))
    assert visitor.job("generate") == []
    for cursor in range(visitor.view()["facts"]["count"]):
        visitor.ui["cursor"] = cursor
        reply = visitor.view(widths={"automaton": 1040})
        assert reply["problems"] == []
        figure = json.loads(reply["panels"]["automaton"]["figure"])
        assert figure["layout"].get("width", 1040) < 1500
    go.Figure(figure)
    slow = visitor.view(slow=True)
    assert slow["problems"] == []
    assert "masked" in slow["panels"]["change"]["html"]


def test_the_legal_share_is_the_models_probability_of_the_allowed_tokens(visitor, tiny_model):
    visitor.ui["form"].update(type="regex", pattern="[0-9]x")
    visitor.job("generate")
    run = visitor.page.runs.get(visitor.ui["run"])
    weights, find = (
        [math.exp(logit) for logit in run.logits[0]],
        visitor.page.engine.spec(tiny_model).vocabulary.find,
    )
    expected = sum(weights[find(digit)] for digit in "0123456789") / sum(weights)
    assert masking.legal_share(run.trace.choices[0]) == pytest.approx(expected, rel=1e-5)

"""Jump-forward and the comparison of libraries, in the Constrain tab."""

import functools
import json

import pytest

from engine import compare_backends
from playground.features.constrain import backends
from tests.playground.visitor import Elements, text_of, with_link

PATTERN = "The sky is [0-9] because the air scatters"


@pytest.fixture
def visitor(visit):
    visitor = visit("constrain", max_tokens=30)
    visitor.ui["form"].update(type="regex", pattern=PATTERN, jump_forward=True)
    assert visitor.job("generate") == []
    return visitor


def marked(visitor):
    tokens = [each for each in Elements(visitor.panel("strip")).found if "data-action" in each]
    return [position for position, each in enumerate(tokens) if "jumped" in each["class"]]


def test_jumped_tokens_are_marked_and_the_passes_are_counted(visitor):
    trace = visitor.trace
    assert marked(visitor) == trace.jumped != []
    said = f"It saved {len(trace.jumped)} passes: 2 in place of {len(trace.tokens)}."
    assert said in text_of(visitor.panel("savings"))
    assert "jump-forward" in visitor.panel("mask-tiles")
    assert "would be" not in visitor.drawn()["change"]

    visitor.ui["form"]["jump_forward"] = False
    assert "written with jump-forward" in visitor.panel("ran-with")
    assert visitor.job("generate") == []
    assert (marked(visitor), visitor.panel("savings")) == ([], "")
    visitor.ui["form"]["jump_forward"] = True
    visitor.click("branches", "Use this branch's")
    assert visitor.ui["form"]["jump_forward"] is False


def test_a_link_a_branch_and_single_steps_keep_the_jumps(visitor):
    whole = visitor.trace
    guest = with_link(visitor.page, visitor.export("link")["link"])
    assert (guest.ui["form"]["jump_forward"], marked(guest)) == (True, whole.jumped)

    digit = next(at for at in range(len(whole.tokens)) if at not in whole.jumped and at > 2)
    assert visitor.job("redraw", position=digit) == []
    assert (visitor.trace.tokens, marked(visitor)) == (whole.tokens, whole.jumped)
    assert f"after the {digit} tokens that this branch began" in visitor.panel("savings")

    for _ in range(3):
        assert visitor.job("step") == []
    assert (visitor.trace.tokens, marked(visitor)) == (whole.tokens[:3], [0, 1, 2])


def test_the_comparison_follows_the_cursor_and_goes_stale_with_the_run(visitor, monkeypatch):
    light = functools.partial(compare_backends, backends=["outlines-core", "llguidance"])
    monkeypatch.setattr(backends, "compare_backends", light)
    assert visitor.job("backends") == []
    assert len(json.dumps(visitor.ui["libraries"])) < 1000
    assert "Measured once" in visitor.panel("backends")
    assert "At token 1 the masks disagree" in visitor.panel("disagreement")
    visitor.ui["cursor"] = last = len(visitor.trace.tokens) - 1
    assert f"At token {last + 1} the masks agree" in visitor.panel("disagreement")

    backends._POSITIONS.clear()  # as after a restart
    assert "no longer holds" in visitor.panel("disagreement")
    assert "Stale" not in visitor.panel("backends")

    visitor.ui["form"]["pattern"] += "!"
    assert visitor.job("generate") == []
    assert ("Stale" in visitor.panel("backends"), visitor.panel("disagreement")) == (True, "")

    visitor.ui["form"]["type"] = "ban"
    assert visitor.job("generate") == []
    assert "needs a JSON Schema" in visitor.panel("backends")
    assert "needs a JSON Schema" in str(visitor.job("backends"))

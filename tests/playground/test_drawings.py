"""The lengths, colours and figures of drawings that the server makes."""

import re

import pytest

from engine import Engine
from playground.features.learn.scene import entering
from playground.server.page import Page
from playground.ui import labels
from tests.playground.visitor import Elements, Visitor


@pytest.fixture
def guest():
    return Visitor(Page(Engine("cpu", models=["none"]), ["none"]), "learn")


def of_class(html, cls):
    return [each for each in Elements(html).found if each.get("class") == cls]


def test_the_lanes_bars_are_scaled_by_the_likeliest_token_and_not_by_the_rest(guest):
    guest.ui.update(entering("loops", 2))
    drawn = guest.panel("distributions")
    best, *_, rest = [float(bar["width"]) for bar in of_class(drawn, "filled")[:8]]
    assert best / rest == pytest.approx(0.046 / 0.05, abs=0.01)  # the rest, 85%, is broken off
    assert len(of_class(drawn, "break")) == 4


def test_an_edge_is_green_as_far_as_the_text_has_come(guest):
    guest.ui.update(entering("automaton"))
    parts = {each.get("data-key"): each for each in Elements(guest.panel("automaton")).found}
    green, blue = parts["behind 0"], parts["edge 0"]
    assert (green["class"], blue["class"]) == ("edge accepted past", "edge kept now")
    here = re.search(r"translate:([\d.]+)px", parts["here"]["style"])[1]
    assert green["d"].rpartition("L")[2].split()[0] == here == blue["d"][1:].split()[0]


def test_a_percentage_that_a_trace_holds_with_an_exponent_reads_plainly(guest):
    assert labels.readable("with 3.4e-04% or 1.0e-09%") == "with 0.00034% or <0.000001%"
    guest.work["tab"] = "score"
    assert "with 0.00034% it is at rank 641" in guest.panel("verdicts")
    assert not re.search(r"\de-\d+%", str(guest.drawn()))

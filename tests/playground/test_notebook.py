import base64
import gzip
import json
import re

import pytest

import playground
from engine import DecodingError, Trace
from tests.released.test_saved import TRACES


def saved(name):
    return Trace.model_validate(TRACES[name][1])


def data_of(page):
    (packed,) = re.findall(r'start\("([\w+/=]+)"\)', page.html)
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.mark.parametrize("name", TRACES)
def test_every_released_trace_is_shown_in_its_tab_with_every_step(name):
    trace, data = saved(name), data_of(playground.show(saved(name)))
    tab = data["boot"]["work"]["tab"]
    rounds = sum(bool(step.round) for step in trace.steps)
    steps = {"beam": len(trace.steps), "speculate": 3 * rounds}.get(tab, len(trace.choices))
    assert (tab, len(data["steps"])) == (TRACES[name][0], steps)


def test_several_traces_are_lanes_and_a_page_can_be_saved(tmp_path):
    page = playground.show([saved("sample"), saved("beam")])
    assert data_of(page)["boot"]["work"]["tab"] == "compare"
    assert page._repr_html_().startswith('<iframe srcdoc="&lt;!doctype html')
    page.save(tmp_path / "run.html")
    assert (tmp_path / "run.html").read_text("utf-8") == page.html


@pytest.mark.parametrize("name", ["sample", "constrained", "server"])
def test_a_figure_holds_the_steps_numbers_and_its_caption(name):
    trace = saved(name)
    figure, table = playground.figure(trace, step=2), trace.choices[2].table
    assert [bars.x for bars in figure.data] == [(*c.probs, c.tail) for c in table.columns]
    caption = figure.layout.annotations[-1].text.replace("<br>", " ")
    assert all(each in caption for each in (trace.recipe.model, "Prompt: ", "seed", "Token 3 of"))


def test_bad_arguments_are_explained():
    for step in (999, 1.5, "3"):
        with pytest.raises(DecodingError, match="step must be a whole number from 0 to"):
            playground.figure(saved("sample"), step)
    for given in ("text", [], [saved("sample"), None]):
        with pytest.raises(DecodingError, match="Expected a trace"):
            playground.show(given)

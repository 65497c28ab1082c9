import base64
import gzip
import json
import re

import numpy as np
import pytest
from transformers import TopKLogitsWarper

import playground
from engine import DecodingError, Trace, from_processor
from tests.playground.visitor import text_of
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
    for step in (999, 1.5, "3", np.array([1, 2])):
        with pytest.raises(DecodingError, match="step must be a whole number from 0 to"):
            playground.figure(saved("sample"), step)
    for given in ("text", [], [saved("sample"), None]):
        with pytest.raises(DecodingError, match="Expected a trace"):
            playground.show(given)
    with pytest.raises(DecodingError, match="At most 6 traces"):
        playground.show([saved("sample")] * 7)


@pytest.mark.parametrize(
    ("kinds", "tab"), [(["sample"], "sample"), (["beam"], "beam"), (["sample", "beam"], "compare")]
)
def test_a_trace_with_a_logits_processor_is_shown(engine, tiny_model, kinds, tab):
    chain = [from_processor(TopKLogitsWarper(9), name="Mine")]
    recipe = {"model": tiny_model, "prompt": "The cat", "max_tokens": 3, "chain": chain}
    traces = [engine.run({**recipe, "strategy": {"type": kind}}) for kind in kinds]
    boot = data_of(playground.show(traces))["boot"]
    assert (boot["work"]["tab"], "Mine →" in boot["layout"]) == (tab, True)


def test_lanes_name_the_prompts_and_models_in_which_they_differ(engine, tiny_model, tiny_draft):
    given = [(tiny_model, "The cat"), (tiny_draft, "A dog")]
    traces = [engine.run({"model": m, "prompt": p, "max_tokens": 2, "seed": 1}) for m, p in given]
    data = data_of(playground.show(traces))
    for number, (model, prompt) in enumerate(given, 1):
        assert (
            f"seed 1 · Prompt: {prompt} · Model: {model}"
            in data["steps"][0]["facts"]["caption"][number - 1]
        )
        assert f"Prompt: {prompt}" in data["boot"]["layout"]
    assert "2 tiny-draft, “A dog”" in text_of(data["panels"]["lanes"]["text"])


@pytest.mark.parametrize("name", TRACES)
def test_nothing_in_a_saved_drawing_offers_a_click_that_needs_a_server(name):
    panels = data_of(playground.show(saved(name)))["steps"][-1]["panels"].values()
    drawings = [panel["text"] for panel in panels if panel["text"].startswith(("<svg", "{"))]
    assert drawings
    assert not any("data-action" in text or re.search(r'"position":\d', text) for text in drawings)

"""A trace and a link of every strategy, saved at c07c793, open whole and give the same tokens."""

import gzip
import json
from pathlib import Path

import pytest

from engine import Engine, Trace
from playground.server.page import Page
from playground.sharing.links import Link
from tests.playground.visitor import Visitor, with_file

DATA = Path(__file__).parents[1] / "data" / "released"
RUNS = json.loads(gzip.decompress((DATA / "runs.json.gz").read_bytes()))
SERVED = json.loads(gzip.decompress((DATA / "server-trace.json.gz").read_bytes()))
TRACES = {name: (run["tab"], run["trace"]) for name, run in RUNS.items()}
TRACES["server"] = ("sample", SERVED)


def contained(old, new):
    """`new` with only the keys of `old`, at every depth: a later format may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: contained(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [contained(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.fixture(scope="module")
def page(tiny_model):
    return Page(Engine("cpu", models=[tiny_model]), [tiny_model])


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_loses_nothing(name):
    _, saved = TRACES[name]
    again = json.loads(Trace.model_validate_json(json.dumps(saved)).model_dump_json())
    assert contained(saved, again) == saved


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_opens_in_its_tab(page, name):
    tab, saved = TRACES[name]
    guest = with_file(page, json.dumps(saved).encode())
    assert (guest.state["tab"], guest.view()["problems"]) == (tab, [])


@pytest.mark.parametrize("name", RUNS)
def test_a_link_opens_in_its_tab_with_its_recipe(page, name):
    guest = Visitor(page).take(page.open_link(RUNS[name]["link"]))
    saved = RUNS[name]["trace"]["recipe"]
    assert (guest.tab, contained(saved, guest.kept[guest.ui["run"]]["recipe"])) == (
        RUNS[name]["tab"],
        saved,
    )


def outline(step):
    """What a step decided, without its times and its probabilities."""
    nodes = step.round.nodes if step.round else ()
    hypotheses = step.search.hypotheses if step.search else ()
    return (
        (step.position, step.tokens, step.text, step.rewind),
        [(node.token, node.parent, node.source, node.status) for node in nodes],
        [(each.id, each.parent, each.token, each.status) for each in hypotheses],
    )


@pytest.mark.hub
@pytest.mark.parametrize("name", RUNS)
def test_a_link_takes_the_steps_that_were_saved(engine, name):
    link, saved = Link.decoded(RUNS[name]["link"]), Trace.model_validate(RUNS[name]["trace"])
    assert (link.tab, link.recipes) == (RUNS[name]["tab"], (saved.recipe,))
    trace = engine.run(link.recipes[0])
    assert (trace.tokens, trace.text, trace.finish) == (saved.tokens, saved.text, saved.finish)
    assert list(map(outline, trace.steps)) == list(map(outline, saved.steps))
    logprobs = [choice.logprob for choice in saved.choices]
    assert [choice.logprob for choice in trace.choices] == pytest.approx(logprobs, abs=1e-3)

"""`run`, `stream` and `compare`, as a caller sees them."""

import subprocess
import sys

import pytest

from engine import DecodingError, Recipe
from tests import tiny


def test_a_stream_yields_the_steps_of_the_run(engine, recipe):
    whole, stream = engine.run(Recipe(**recipe())), engine.stream(recipe())
    assert (stream.trace.finish, stream.trace.tokens) == (None, [])
    steps = list(stream)
    assert [token for step in steps for token in step.tokens] == whole.tokens
    assert [step.position for step in steps] == list(range(12))
    assert "".join(step.text for step in steps) == stream.trace.text == whole.text
    assert stream.trace.steps == steps


def test_a_missing_seed_is_filled_in_and_a_given_one_is_kept(engine, recipe):
    first, second = engine.run(recipe(seed=None)), engine.run(recipe(seed=None))
    assert first.recipe.seed != second.recipe.seed
    assert engine.plan(first.recipe).recipe == first.recipe
    assert engine.run(recipe(seed=1)).tokens != engine.run(recipe(seed=2)).tokens


def test_each_lane_gets_the_tokens_that_it_gets_alone(engine, recipe, tmp_path):
    lanes = [
        recipe(),
        recipe(),
        recipe(max_tokens=3, seed=2),
        recipe(prompt="Hello", chain=[{"type": "mirostat"}]),
        recipe(prefix=[70, 71]),
        recipe(model=tiny.save(tmp_path, "gpt2")),
    ]
    together = engine.compare(lanes)
    assert [trace.tokens for trace in together] == [engine.run(lane).tokens for lane in lanes]
    assert engine.compare([]) == []


def test_one_bad_lane_is_refused_before_any_pass(cold, recipe, passes):
    with pytest.raises(DecodingError, match="prefix holds 9999"):
        cold.compare([recipe(), recipe(prefix=[9999])])
    with pytest.raises(DecodingError, match="7 lanes is over the limit of 6"):
        cold.compare([recipe()] * 7)
    assert passes == []


def test_importing_the_engine_and_running_a_chain_imports_no_heavy_library(pytestconfig):
    script = (
        "import sys, engine, engine.cli\n"
        "engine.Engine(), engine.apply_chain([{'type': 'top_p'}], [0, 1]).token\n"
        "print(sorted({'torch', 'transformers', 'gradio', 'plotly'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    assert printed.strip() == b"[]"

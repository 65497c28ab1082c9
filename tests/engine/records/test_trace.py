import json

import pytest
import torch
from pydantic import ValidationError

from engine import Trace

CHAINS = {
    "length": [{"type": "dry"}, {"type": "mirostat"}, {"type": "xtc"}],
    "stop": [{"type": "logit_bias", "bias": [{"text": "<|im_end|>", "shift": 99}]}],
    "dead_end": [{"type": "top_k", "k": 1}, {"type": "no_repeat_ngram", "n": 1}],
}


@pytest.mark.parametrize("finish", CHAINS)
def test_a_trace_is_strict_json_that_reads_with_no_tokenizer(engine, recipe, finish):
    trace = engine.run(recipe(chain=CHAINS[finish], prefix=[200, 1]))
    assert trace.finish == finish
    text = trace.model_dump_json()
    opened = Trace.model_validate(json.loads(text, parse_constant=pytest.fail))
    assert opened == Trace.model_validate_json(text) == trace
    written = [opened.pieces[token] for token in opened.tokens]
    assert b"".join(p.data for p in written if not p.special).decode(errors="replace") == trace.text
    assert {t for choice in opened.choices for t in choice.table.tokens} <= set(opened.pieces)


def test_a_trace_names_what_it_ran_on(engine, recipe, tiny_model):
    trace = engine.run(recipe())
    assert (trace.model.name, trace.model.device, trace.model.dtype) == (
        tiny_model,
        "cpu",
        "float32",
    )
    assert torch.__version__.startswith(trace.libraries["torch"])


def test_the_timeline_accounts_for_every_node(cold, recipe, passes):
    trace = cold.run(recipe())
    prompt, node_bytes = len(trace.prompt_tokens), 2 * 2 * 2 * 8 * 4  # layers, K and V, heads, size
    assert trace.passes == len(passes) == 12
    assert [each.nodes for each in trace.timeline] == [prompt] + [1] * 11
    assert [e.cache_bytes for e in trace.timeline] == [(prompt + n) * node_bytes for n in range(12)]
    times = [
        time
        for each, step in zip(trace.timeline, trace.steps, strict=True)
        for time in (each.start, step.seconds)
    ]
    assert times == sorted(times)
    assert trace.tokens_per_second == pytest.approx(11 / (times[-1] - times[1]))


def test_forced_tokens_are_not_timed(engine, recipe):
    trace = engine.run(recipe(prefix=[70, 71], max_tokens=3))
    assert (trace.first_token_seconds, trace.tokens_per_second) == (trace.steps[2].seconds, None)


def test_a_newer_trace_asks_for_an_upgrade(engine, recipe):
    with pytest.raises(ValidationError, match=r"trace has version 2, not 1\. Upgrade"):
        Trace.model_validate(engine.run(recipe()).model_dump() | {"version": 2})

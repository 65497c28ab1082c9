"""What a run says when half precision spoils its logits."""

import numpy as np
import pytest
import torch

from engine import DecodingError, Engine
from tests import tiny

STRATEGIES = [{"type": "beam"}, {"type": "speculative", "drafter": {"type": "lookup"}}]


def engine_with(model, dtype):
    engine = Engine("cpu", dtype)
    engine.add_model("mine", model, tiny.tokenizer())
    return engine


@torch.no_grad()
def shifted(by):
    """A model whose logits all lie near `by`. In exact arithmetic that changes no probability."""
    model = tiny.build("phi")
    model.lm_head.bias += by
    return model


def about_rounding(trace):
    return [warning for warning in trace.warnings if "--dtype float32" in warning]


@pytest.mark.parametrize(
    ("dtype", "shift", "is_coarse"),
    [
        ("bfloat16", -100, True),
        ("bfloat16", 40, True),
        ("bfloat16", 0, False),
        ("float16", -100, False),
        ("float16", 300, True),
        ("float32", 300, False),
    ],
)
def test_a_run_warns_once_if_its_logits_are_coarse(recipe, dtype, shift, is_coarse):
    engine, rows = engine_with(shifted(shift), dtype), {}
    assert len(about_rounding(engine.run(recipe(model="mine", max_tokens=4), rows))) == is_coarse
    assert (np.diff(np.unique(np.sort(rows[0])[-40:])).min() >= 0.25) == is_coarse
    for strategy in STRATEGIES:
        trace = engine.run(recipe(model="mine", max_tokens=4, strategy=strategy))
        assert len(about_rounding(trace)) == is_coarse
    assert len(about_rounding(engine.score("The cat sat", {"model": "mine"}))) == is_coarse


def test_a_large_logit_with_no_rival_needs_no_warning(recipe):
    model = shifted(0)
    model.lm_head.bias.data[100] = 50
    assert about_rounding(engine_with(model, "bfloat16").run(recipe(model="mine"))) == []


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "bloom"])
def test_an_overflow_in_float16_names_the_way_out(recipe, family):
    model = tiny.build(family)
    for name, weight in model.named_parameters():
        if ".0.mlp." in name or "0.post_feedforward" in name:
            weight.data *= 30_000 / weight.data.abs().max()
    with pytest.raises(DecodingError, match="Use --dtype bfloat16") as caught:
        engine_with(model, "float16").run(recipe(model="mine"))
    assert caught.value.field == "dtype"
    assert engine_with(model, "bfloat16").run(recipe(model="mine")).finish == "length"

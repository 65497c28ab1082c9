"""Guidance, against transformers' `guidance_scale`."""

import json

import numpy as np
import pytest
import torch

from engine import DecodingError, Recipe, export_settings
from engine.limits import LIMITS
from tests import tiny
from tests.engine.models import oracle

BEST = [{"type": "top_k", "k": 1}]


def guided(negative, scale):
    return {"type": "guidance", "negative": negative, "scale": scale}


@pytest.mark.parametrize("scale", [0.5, 1.5, 4])
@pytest.mark.parametrize("negative", ["", "Tell me a story"])
def test_it_equals_generate(engine, recipe, tiny_model, negative, scale):
    rows = {}
    trace = engine.run(recipe(chat=False, chain=BEST, strategy=guided(negative, scale)), rows)
    ids = torch.tensor([tiny.tokenizer().encode(negative)]) if negative else None
    output = oracle.plain(tiny_model).generate(
        torch.tensor([trace.prompt_tokens]),
        guidance_scale=scale,
        negative_prompt_ids=ids,
        max_new_tokens=12,
        return_dict_in_generate=True,
        output_scores=True,
    )
    assert trace.tokens == output.sequences[0, len(trace.prompt_tokens) :].tolist()
    for position, scores in enumerate(output.scores):
        oracle.assert_close(rows[position], scores[0], 1e-4)
        shown = trace.choices[position].terms.of(trace.tokens[position])
        assert shown["guided"] == pytest.approx(float(scores[0].softmax(0).max()), abs=1e-4)


def test_the_ends_of_the_scale_are_the_two_prompts_in_their_template(engine, recipe):
    for scale, prompt in ((1, "Why is the sky blue?"), (0, "The cat")):
        trace = engine.run(recipe(strategy=guided("The cat", scale)))
        assert trace.tokens == engine.run(recipe(prompt=prompt)).tokens


def test_its_ingredients_mix_to_the_same_bits_at_any_scale(engine, recipe):
    rows, parts = {}, [{}, {}]
    trace = engine.run(recipe(strategy=guided("The cat", 2.35)), rows)
    strategy = trace.recipe.strategy
    for ingredient, part in zip(strategy.ingredients, parts, strict=True):
        engine.run(trace.recipe.replace(prefix=trace.tokens, strategy=ingredient), part)
    for position, row in rows.items():
        assert np.array_equal(strategy.mixed([part[position] for part in parts]), row)


def test_it_holds_to_a_constraint_and_to_healing(engine, recipe):
    rule = {"type": "regex", "pattern": "[a-z]{5}"}
    changes = {"prompt": "Why is the s", "chat": False, "heal": True, "constraint": rule}
    trace = engine.run(recipe(**changes, strategy=guided("The cat", 3)))
    assert trace.constraint.validity.status == "valid"


def test_the_negative_prompt_is_within_the_limit(engine, recipe, monkeypatch):
    monkeypatch.setattr(LIMITS, "prompt_tokens", 40)
    with pytest.raises(DecodingError, match="prompt tokens is over the limit of 40"):
        engine.run(recipe(strategy=guided("cat " * 50, 2)))


@pytest.mark.parametrize("heal", [False, True])
def test_against_its_own_prompt_the_scale_changes_nothing(engine, recipe, heal):
    own = recipe(prompt="Why is the s", chat=False, heal=heal)
    trace = engine.run(own | {"strategy": guided("Why is the s", 3)})
    assert trace.tokens == engine.run(own).tokens
    terms = trace.choices[0].terms.values
    assert terms["prompt"] == pytest.approx(terms["negative"])


@pytest.mark.parametrize("kind", ["guidance", "dola"])
def test_an_export_goes_on_sampling(kind):
    recipe = Recipe(prompt="a", chain=[{"type": "top_p", "p": 0.9}], strategy={"type": kind})
    exported = export_settings(recipe, "transformers", "config")
    settings = json.loads(exported.text)
    assert (settings["do_sample"], settings["top_p"]) == (True, 0.9)
    assert not any("would not run" in each for each in exported.lost)

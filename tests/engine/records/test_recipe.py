import pytest
from pydantic import ValidationError

from engine import LIMITS, Recipe, problems
from engine.extend import Stage


def test_only_the_prompt_is_required_and_nothing_is_applied_unseen():
    recipe = Recipe(prompt="Hi")
    assert (recipe.chain, recipe.strategy.type, recipe.seed) == ((), "sample", None)


def test_every_stage_survives_json():
    ban = {"type": "logit_bias", "bias": [{"text": "é", "shift": float("-inf")}], "enabled": False}
    chain = [*({"type": name} for name in Stage.registry), ban]
    recipe = Recipe(prompt="Hi 😊\n", chain=chain, stop=["\n"], strategy={"type": "greedy"})
    assert "Infinity" not in recipe.model_dump_json()
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
    assert Recipe.model_validate(recipe.model_dump()) == recipe


def test_a_recipe_is_frozen_and_a_changed_copy_is_checked():
    recipe = Recipe(prompt="Hi", chain=[{"type": "top_k"}])
    assert hash(recipe.replace(seed=1)) == hash(Recipe(prompt="Hi", chain=recipe.chain, seed=1))
    with pytest.raises(ValidationError, match="frozen"):
        recipe.seed = 1
    with pytest.raises(ValidationError, match="max_tokens"):
        recipe.replace(max_tokens=0)


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"prompt": " \n"}, "prompt", "The prompt is empty"),
        ({"prompt": 5}, "prompt", "string; got 5"),
        ({"prompt": "é" * 100_001}, "prompt", "200,002 bytes of text is over the limit of 200,000"),
        ({"prompt": "a\ud800"}, "prompt", "valid Unicode"),
        ({"temperature": 1}, "temperature", "no such field"),
        ({"version": 2}, "version", "Upgrade"),
        ({"model": ""}, "model", "at least 1"),
        ({"max_tokens": 0}, "max_tokens", "greater than or equal to 1; got 0"),
        ({"seed": 2**53}, "seed", "less than or equal to 9007199254740991"),
        ({"prefix": [-1]}, "prefix.0", "got -1"),
        ({"stop": "end"}, "stop", "got 'end'"),
        ({"stop": [""]}, "stop", "cannot be empty"),
        ({"stop": ["a"] * 33}, "stop", "33 stop strings is over the limit of 32"),
        ({"chain": [{"type": "top_k"}, {"type": "min_p", "p": 2}]}, "chain.1.p", "1; got 2"),
        ({"chain": [{"type": "mirostat", "version": 3}]}, "chain.0.version", "1 or 2; got 3"),
        ({"strategy": {"type": "gredy"}}, "strategy", "Did you mean 'greedy'?"),
        ({"strategy": "greedy"}, "strategy", 'an object with a "type"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recipe_names_the_field_and_what_is_allowed(changes, field, words):
    with pytest.raises(ValidationError) as caught:
        Recipe.model_validate({"prompt": "Hi"} | changes)
    [problem] = problems(caught.value)
    assert problem.field == field
    assert words in problem.message


def test_every_fault_is_reported_at_once():
    with pytest.raises(ValidationError) as caught:
        Recipe.model_validate({"seed": -1})
    assert [problem.field for problem in problems(caught.value)] == ["prompt", "seed"]


def test_the_operators_limit_on_the_output_holds(monkeypatch):
    monkeypatch.setattr(LIMITS, "output_tokens", 8)
    assert Recipe(prompt="Hi", max_tokens=8).max_tokens == 8
    with pytest.raises(ValidationError, match="9 output tokens is over the limit of 8"):
        Recipe(prompt="Hi", max_tokens=9)


def test_the_default_length_gives_way_to_a_lower_limit(monkeypatch):
    monkeypatch.setattr(LIMITS, "output_tokens", 8)
    assert Recipe(prompt="Hi").max_tokens == 8

from engine import Recipe
from engine.bench.speed import Output, Timings, race
from engine.models.hub import silent


def test_methods_warm_up_and_then_take_turns_to_go_first():
    calls = []

    def method(name):
        return lambda recipe: calls.append(name + recipe.prompt) or Output([1, 2], 1)

    recipes = [Recipe(prompt="1"), Recipe(prompt="2")]
    timings = race({name: method(name) for name in "ab"}, recipes, silent)
    assert calls == ["a1", "b1", "a1", "b1", "b2", "a2"]
    assert (timings["a"].tokens, timings["a"].tokens_a_pass) == (4, 2)


def test_the_rate_is_over_all_tokens_and_the_spread_over_prompts():
    outputs = [Output([0] * 12, 12)] * 3
    own, other = Timings(outputs, [1, 2, 3]), Timings(outputs, [6, 6, 6])
    assert own.rate == 6
    assert own.spread_against(other) == (2.5, 4.5)

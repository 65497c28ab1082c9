import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from engine import Replay
from engine.samplers.rng import draw
from tests import tiny


@torch.no_grad()
@pytest.mark.parametrize(
    ("k", "alpha", "prefix"), [(4, 0.6, []), (6, 0.9, [40, 41]), (1, 0.6, []), (4, 0, [])]
)
def test_contrastive_search_follows_its_formula(engine, recipe, k, alpha, prefix):
    trace, model = (
        engine.run(
            recipe(prefix=prefix, strategy={"type": "contrastive_search", "k": k, "alpha": alpha})
        ),
        tiny.build(),
    )
    tokens = trace.prompt_tokens + prefix
    for choice in trace.choices[len(prefix) :]:
        probs, ids = model(torch.tensor([tokens])).logits[0, -1].softmax(0).topk(k)
        states = model(
            torch.tensor([[*tokens, id] for id in ids]), output_hidden_states=True
        ).hidden_states[-1]
        similarity = torch.cosine_similarity(states[:, -1:], states[:, :-1], dim=2).amax(1)
        tokens.append(int(ids[((1 - alpha) * probs - alpha * similarity).argmax()]))
        assert choice.token == tokens[-1]
        assert choice.terms.values["similarity"] == pytest.approx(similarity.tolist(), abs=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("prefix", [[], [40, 41]])
def test_contrastive_decoding_draws_from_the_contrast(engine, recipe, tiny_draft, prefix):
    strategy, logits = {"type": "contrastive_decoding", "amateur": tiny_draft, "beta": 2}, {}
    trace = engine.run(recipe(prefix=prefix, strategy=strategy), logits)
    ids = torch.tensor([trace.prompt_tokens + trace.tokens[:-1]])
    expert, amateur = (
        m(ids).logits[0, -12:].double().log_softmax(1)
        for m in (tiny.build(), AutoModelForCausalLM.from_pretrained(tiny_draft))
    )
    expected = torch.where(
        expert >= expert.amax(1, keepdim=True) + np.log(0.1), 3 * expert - 2 * amateur, -torch.inf
    ).numpy()
    np.testing.assert_allclose(np.stack(list(logits.values())), expected, atol=1e-3)
    assert (
        trace.tokens[len(prefix) :]
        == [draw(row, 1, at) for at, row in enumerate(expected)][len(prefix) :]
    )
    assert [c.logprob for c in trace.choices] == pytest.approx(
        expert[range(12), trace.tokens].tolist(), abs=1e-4
    )
    assert trace.passes == 12 - len(prefix)


def test_backtracking_rewinds_to_the_phrase_and_draws_without_its_first_token(engine, recipe):
    plain, logits = engine.run(recipe(max_tokens=20)), {}
    phrase = "".join(step.text for step in plain.steps[5:8]).upper()
    trace = engine.run(
        recipe(max_tokens=20, strategy={"type": "backtrack", "phrases": [phrase]}), logits
    )
    (rewind,) = [step for step in trace.steps if step.rewind]
    assert (rewind.position, list(rewind.rewind.tokens)) == (5, plain.tokens[5:8])
    row = np.where(np.arange(tiny.WIDTH) == plain.tokens[5], -np.inf, logits[5])
    assert (
        trace.tokens
        == engine.run(recipe(max_tokens=20, prefix=[*plain.tokens[:5], draw(row, 1, 5)])).tokens
    )
    assert "".join(step.text for step in trace.steps) == trace.text
    assert Replay(trace, logits, trace.recipe).first_change() is None


@pytest.mark.parametrize("seed", range(5))
def test_no_listed_phrase_survives(engine, recipe, seed):
    trace = engine.run(
        recipe(
            seed=seed, max_tokens=40, strategy={"type": "backtrack", "phrases": ["e", "t s", "AI"]}
        )
    )
    assert (trace.finish, len(trace.choices)) == ("length", 40)
    assert not any(phrase in trace.text.lower() for phrase in ("e", "t s", "ai"))


def test_a_phrase_that_must_be_written_is_a_dead_end(engine, recipe):
    trace = engine.run(
        recipe(
            constraint={"type": "choice", "options": ["ab"]},
            strategy={"type": "backtrack", "phrases": ["ab"]},
        )
    )
    assert (trace.finish, trace.text) == ("dead_end", "")


@pytest.mark.parametrize(
    "constraint",
    [
        None,
        {"type": "regex", "pattern": "[a-z ]{5,60}"},
        {"type": "grammar", "text": "start: /[a-z ]{5,60}/"},
    ],
)
def test_compare_gives_each_recipe_what_it_gets_alone(engine, recipe, tiny_draft, constraint):
    strategies = [
        {"type": "sample"},
        {"type": "beam"},
        {"type": "backtrack", "phrases": ["e "]},
        {"type": "contrastive_search"},
        {"type": "contrastive_decoding", "amateur": tiny_draft},
        {"type": "speculative", "drafter": {"type": "model", "model": tiny_draft}},
    ]
    recipes = [
        recipe(strategy=each, constraint=constraint, chain=[{"type": "top_k", "k": 20}])
        for each in strategies
    ]
    traces = engine.compare(recipes)
    assert [t.tokens for t in traces] == [engine.run(each).tokens for each in recipes]
    assert all(t.finish in ("stop", "length") for t in traces)


@pytest.mark.parametrize("seed", range(4))
def test_it_goes_further_back_when_every_way_on_is_a_phrase(engine, recipe, seed):
    given = recipe(seed=seed, constraint={"type": "regex", "pattern": "one cat|two dog"})
    assert (
        engine.run(given | {"strategy": {"type": "backtrack", "phrases": ["cat"]}}).text
        == "two dog"
    )

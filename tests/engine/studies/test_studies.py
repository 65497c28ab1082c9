import pytest
from scipy.stats import chisquare

from engine import Recipe, budget_curve, complete, race, tally


@pytest.fixture
def medusa(recipe, tiny_heads):
    def make(**settings):
        strategy = {"type": "speculative", "drafter": {"type": "medusa", "heads": tiny_heads}}
        return Recipe.model_validate(recipe(max_tokens=24, strategy=strategy | settings))

    return make


def test_a_race_finds_exact_identical(engine, medusa):
    result = complete(race(engine, medusa()))
    assert result.parting is None
    assert min(result.plain, result.speculative) > 0


def test_a_race_gives_the_logit_gap_where_texts_part(engine, medusa):
    lossy, logits = medusa(accept="typical"), {}
    ours = engine.run(lossy).tokens
    plain = engine.run(lossy.replace(strategy={"type": "sample"}), logits).tokens
    at = next(i for i, (a, b) in enumerate(zip(plain, ours, strict=True)) if a != b)
    parting = complete(race(engine, lossy)).parting
    assert parting.position == at
    assert parting.gap == pytest.approx(logits[at][plain[at]] - logits[at][ours[at]], abs=1e-4)
    assert parting.margin > 0


def test_the_curve_is_of_real_runs_alone_and_in_a_batch(cold, medusa, passes):
    points = complete(budget_curve(cold, medusa(), (2, 9)))
    assert [(p.budget, p.batch) for p in points] == [(b, n) for b in (0, 2, 9) for n in (1, 4)]
    assert [10] * 4 in passes
    assert points[0].tokens_a_pass == 1
    assert points[-1].tokens_a_pass == 23 / (cold.run(medusa(nodes=9)).passes - 1)


def test_closing_a_study_stops_its_runs(cold, medusa, model):
    study = race(cold, medusa())
    next(study)
    study.close()
    assert not cold._scheduler.uses(model)


@pytest.mark.parametrize("sampled", [False, True])
def test_only_typical_leaves_the_target(engine, medusa, tiny_draft, sampled):
    drafter = {"drafter": {"type": "model", "model": tiny_draft}} if sampled else {}
    trace = engine.run(medusa(**drafter).replace(chain=[{"type": "temperature", "value": 1.5}]))
    found = complete(tally(engine, trace, trace.steps[2], 1000))
    fits = {
        rule: chisquare(own, [1000 * p for p in found.target]).pvalue
        for rule, own in found.counts.items()
    }
    assert min(fits["exact"], fits["ratio"]) > 0.01 > 1e-6 > fits["typical"]

import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from engine import apply_chain
from engine.drafters.base import Guess
from engine.samplers.rng import RngStream, draw
from engine.strategies import acceptance
from tests import tiny

DRAWS, KEPT = 700, 3


@pytest.fixture
def fit(engine, recipe, tiny_draft, tiny_heads):
    """The p-value of tokens 2 and 3 of many runs, against transformers' own distribution."""
    given = recipe(chain=[{"type": "top_k", "k": KEPT}], max_tokens=4, prefix=[])
    prompt, model = list(engine.plan(given).start.chain.context.prompt), tiny.build()

    @torch.no_grad()
    def after(tokens):
        logits, ids = model(torch.tensor([prompt + tokens])).logits[0, -1].double().topk(KEPT)
        return list(zip(ids.tolist(), logits.softmax(0).tolist(), strict=True))

    expected = {
        (a, b, c): p * q * r for a, p in after([]) for b, q in after([a]) for c, r in after([a, b])
    }
    drafters = {
        "sampled": {"type": "model", "model": tiny_draft, "confidence": 0},
        "tree": {"type": "medusa", "heads": tiny_heads},
    }

    def p_value(drafter):
        strategy = {"type": "speculative", "drafter": drafters[drafter], "accept": "ratio"}
        seen = Counter(
            tuple(engine.run(given | {"strategy": strategy, "seed": seed}).tokens[:3])
            for seed in range(DRAWS)
        )
        assert seen.keys() <= expected.keys()
        return chisquare(
            [seen[key] for key in expected], [DRAWS * p for p in expected.values()]
        ).pvalue

    return p_value


@pytest.mark.parametrize("drafter", ["sampled", "tree"])
def test_ratio_keeps_the_targets_distribution(fit, drafter):
    assert fit(drafter) > 0.01


def test_the_same_test_fails_a_rule_that_redraws_from_all_of_p(fit, monkeypatch):
    def biased(outcome, guesses):
        verdict = acceptance.ratio(outcome, guesses)
        verdict.instead = outcome.token
        return verdict

    monkeypatch.setitem(acceptance.RULES, "ratio", biased)
    assert fit("sampled") < 1e-4


def outcome_of(probs, seed=0):
    return apply_chain([], np.log(probs), seed=seed)


@pytest.mark.parametrize("sampled", [True, False])
def test_one_position_is_unbiased_whatever_the_drafter_believes(sampled):
    p, q, written, passed = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7]), Counter(), 0
    for seed in range(4000):
        token = draw(np.log(q), seed, 0, RngStream.DRAFT)
        picked = [Guess(2, -1, "", 0.7), Guess(1, -1, "", 0.2)]
        guesses = [Guess(token, -1, "", q[token], q)] if sampled else picked
        verdict = acceptance.ratio(outcome_of(p, seed), guesses)
        written[guesses[verdict.passed[0]].token if verdict.passed else verdict.instead] += 1
        passed += bool(verdict.passed)
    assert chisquare([written[token] for token in range(3)], 4000 * p).pvalue > 0.01
    assert passed / 4000 == pytest.approx(0.5, abs=0.03)  # Σ min(p, q), and p(2) + p(1)


def test_typical_uses_the_smaller_of_its_two_thresholds():
    guesses = [Guess(token, -1, "") for token in (1, 2)]
    assert acceptance.typical(outcome_of([0.82, 0.1, 0.08]), guesses).passed == [0]
    flat = [0.2, 0.03, 0.01, *[0.02] * 38]
    assert 0.005 < 0.3 * math.exp(sum(p * math.log(p) for p in flat)) < 0.03
    verdict = acceptance.typical(outcome_of([0.205, 0.03, 0.005, *flat[3:]]), guesses)
    assert (verdict.passed, verdict.instead) == ([0], 0)

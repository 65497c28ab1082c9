import random

import numpy as np
import pytest
import torch
from scipy import stats

from engine import apply_chain
from engine.extend import Context
from engine.samplers.rng import MAX_SEED, contenders, draw, gumbel

PROBS = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
LOGITS = np.log(PROBS)
DRAWS = 3000


@pytest.mark.parametrize("key", [lambda n: (n, 0), lambda n: (7, n)], ids=["seeds", "positions"])
def test_draws_follow_the_distribution(key):
    counts = np.bincount([draw(LOGITS, *key(n)) for n in range(DRAWS)])
    assert stats.chisquare(counts, PROBS * DRAWS).pvalue > 0.001


def test_the_noise_is_gumbel():
    assert stats.kstest(gumbel(3, 5, np.arange(20_000)), "gumbel_r").pvalue > 0.001


def test_no_two_seeds_or_positions_share_noise():
    seeds = (0, 1, MAX_SEED - 1, MAX_SEED)
    rows = [gumbel(seed, position, np.arange(500)) for seed in seeds for position in range(4)]
    assert len(np.unique(rows)) == np.size(rows)


def test_the_coin_is_uniform_and_apart_from_the_draw():
    coins = np.array([Context(seed=seed).coin() for seed in range(DRAWS)])
    first = [draw(LOGITS, seed, 0) == 0 for seed in range(DRAWS)]
    assert stats.kstest(coins, "uniform").pvalue > 0.001
    assert stats.pearsonr(coins, np.array(first, float)).pvalue > 0.001


def test_removing_losers_never_changes_the_winner():
    rng = np.random.default_rng(0)
    for seed in range(100):
        logits = rng.normal(size=40)
        winner = draw(logits, seed, 3)
        logits[(rng.random(40) < 0.5) & (np.arange(40) != winner)] = -np.inf
        assert draw(logits, seed, 3) == winner


def test_a_huge_offset_does_not_swallow_the_noise():
    assert {draw(np.full(3, 1e30), seed, 0) for seed in range(40)} == {0, 1, 2}


def test_global_generators_are_neither_read_nor_moved():
    def reseed(seed):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def next_numbers():
        return random.random(), np.random.random(), torch.rand(1).item()

    drawn = []
    for seed in (1, 2):
        reseed(seed)
        expected = next_numbers()
        reseed(seed)
        drawn.append([apply_chain([{"type": "xtc"}], LOGITS, seed=n).token for n in range(30)])
        assert next_numbers() == expected
    assert drawn[0] == drawn[1]


def test_a_few_tokens_get_the_noise_that_they_get_among_all():
    every, few = gumbel(3, 5, np.arange(50_000)), np.array([49_999, 0, 7, 4, 3, 12_345])
    assert gumbel(3, 5, few).tolist() == every[few].tolist()


@pytest.mark.parametrize("seed", range(20))
def test_the_winner_at_any_temperature_and_cut_is_a_contender(seed):
    chance = np.random.default_rng(seed)
    logits = chance.normal(0, 2, 2000).round(1)  # with many ties
    logits[chance.random(2000) < 0.3] = -np.inf
    found = contenders(logits, seed, 0)
    assert len(found) < 30
    assert list(found.values()) == gumbel(seed, 0, np.array(list(found))).tolist()
    for value, k in zip(chance.uniform(0.05, 9, 30), chance.integers(1, 2000, 30), strict=True):
        chain = [{"type": "temperature", "value": value}, {"type": "top_k", "k": int(k)}]
        assert apply_chain(chain, logits, seed=seed).token in found


@pytest.mark.parametrize("left", [0, 1, 100, 5000])
def test_the_contenders_are_those_luckier_than_every_likelier_token(left):
    logits = np.random.default_rng(left).normal(0, 2, 5000).round(1)
    logits[left:] = -np.inf
    noise, expected = gumbel(9, 4, np.arange(5000)), []
    for id in sorted(range(left), key=lambda id: (-logits[id], id)):
        if not expected or noise[id] > noise[expected[-1]]:
            expected.append(id)
    assert list(contenders(logits, 9, 4)) == expected

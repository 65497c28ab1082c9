"""Cases small enough to work by hand, among them those that other engines once got wrong."""

import math

import numpy as np
import pytest

from engine import apply_chain
from engine.samplers import tabulate

INF = math.inf
SKEWED, FALLING, RISING = [0.5, 0.3, 0.15, 0.05], [0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]
FLAT, BENT = [0.25] * 4, [0.55, 0.2, 0.1, 0.05, 0.03]


def stage(type, **fields):
    return {"type": type, **fields}


def kept(chain, logits, **context):
    return np.flatnonzero(apply_chain(chain, logits, **context).logits > -INF).tolist()


def reading(name, chain, logits, output):
    return tabulate(apply_chain(chain, logits, output=output)).columns[-1].readings[name]


HOT, XTC = stage("temperature", value=2), stage("xtc", probability=1, threshold=0.2)
SURVIVORS = {
    "temperature then top-p": ([HOT, stage("top_p", p=0.75)], SKEWED, [0, 1, 2]),
    "top-p then temperature": ([stage("top_p", p=0.75), HOT], SKEWED, [0, 1]),
    "top-p then min-p": ([stage("top_p", p=0.82), stage("min_p", p=0.2)], SKEWED, [0, 1, 2]),
    "min-p then top-p": ([stage("min_p", p=0.2), stage("top_p", p=0.82)], SKEWED, [0, 1]),
    "top-p after top-k renormalises": ([stage("top_k", k=2), stage("top_p", p=0.5)], RISING, [3]),
    "top-p met exactly": ([stage("top_p", p=0.8)], SKEWED, [0, 1]),
    "min-p met exactly": ([stage("min_p", p=0.5)], FALLING, [0, 1, 2]),
    "typical drops the best": ([stage("typical", p=0.3)], [0.4, 0.2, 0.2, 0.2], [1, 2]),
    "sigma is the population's": ([stage("top_n_sigma", n=1.25)], RISING, [2, 3]),
    "top-h sums as it goes": ([stage("top_h", h=0.55)], FALLING, [0]),
    "eta has exp(-H)": ([stage("eta", cutoff=0.2)], FALLING, [0, 1, 2]),
    "xtc keeps the least obvious": ([XTC], FALLING, [2, 3]),
    "xtc needs two": ([XTC], [0.7, 0.1, 0.1, 0.1], [0, 1, 2, 3]),
    "xtc then greedy": ([XTC, stage("temperature", value=0)], FALLING, [2]),
    "mirostat counts bits": ([stage("mirostat", tau=1)], FALLING, [0, 1]),
    "mirostat keeps one": ([stage("mirostat", tau=0)], FALLING, [0]),
    "mirostat 1 on a flat row": ([stage("mirostat", version=1)], FLAT, [0, 1, 2, 3]),
    "top-a squares the best": ([stage("top_a", a=0.5)], SKEWED, [0, 1, 2]),
    "top-a met exactly": ([stage("top_a", a=0.625)], FALLING, [0, 1, 2, 3]),
    "top-a after top-k": ([stage("top_k", k=3), stage("top_a", a=0.6)], SKEWED, [0, 1]),
    # The second differences of BENT are 0.25, 0.05 and 0.03: running shares of 0.76, 0.91 and 1.
    "tail-free keeps the best": ([stage("tail_free", z=0)], BENT, [0]),
    "tail-free under the first bend": ([stage("tail_free", z=0.75)], BENT, [0]),
    "tail-free over the first bend": ([stage("tail_free", z=0.76)], BENT, [0, 1]),
    "tail-free over the second bend": ([stage("tail_free", z=0.99)], BENT, [0, 1, 2]),
    "tail-free on a flat row": ([stage("tail_free", z=0.5)], FLAT, [0, 1, 2]),
    "tail-free on a straight line": ([stage("tail_free", z=0.5)], RISING, [1, 2, 3]),
    # After top-k the row is 0.5, 0.5, 0, 0, whose running shares are 0.5 and 1.
    "tail-free counts zeros": ([stage("top_k", k=2), stage("tail_free", z=0.4)], FLAT, [0]),
    "tie: top-k": ([stage("top_k", k=1)], [0.2, 0.4, 0.4], [1]),
    "tie: top-p": ([stage("top_p", p=0.5)], FLAT, [0, 1]),
    "tie: top-p 0": ([stage("top_p", p=0)], FLAT, [0]),
    "tie: temperature 0": ([stage("temperature", value=0)], [0.2, 0.4, 0.4], [1]),
    "tie: min-p 1": ([stage("min_p", p=1)], [0.2, 0.4, 0.4], [1, 2]),
    "tie: epsilon over the best": ([stage("epsilon", cutoff=0.5)], FLAT, [0, 1, 2, 3]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SURVIVORS)
def test_survivors(name, dtype):
    chain, probs, expected = SURVIVORS[name]
    assert kept(chain, np.log(probs).astype(dtype)) == expected


@pytest.mark.parametrize(
    "off",
    [
        stage("temperature", value=1),
        stage("dynamic_temperature", value=1, range=0),
        stage("top_k", k=0),
        stage("top_k", k=1, enabled=False),
        stage("top_p", p=1),
        stage("typical", p=1),
        stage("min_p", p=0),
        stage("epsilon", cutoff=0),
        stage("eta", cutoff=0),
        stage("top_n_sigma", n=0),
        stage("xtc", probability=0),
        stage("top_a", a=0),
        stage("tail_free", z=1),
        stage("smoothing", factor=0),
        stage("penalties"),
        stage("penalties", repetition=2, window=0),
        stage("dry", multiplier=0, breakers=[]),
        stage("no_repeat_ngram", n=0),
        stage("logit_bias"),
        stage("min_tokens", n=0),
    ],
    ids=lambda off: off["type"],
)
def test_the_off_value_changes_nothing(off):
    logits = [3.0, 2.5, -2.0, -900.0, -INF]
    assert apply_chain([off], logits, output=[0, 1] * 4, end_tokens=[1]).logits.tolist() == logits


def test_dynamic_temperature():
    chain = [stage("dynamic_temperature", value=1, range=0.5)]
    expected = [0.35600, 0.29085, 0.21874, 0.13441]
    assert apply_chain(chain, np.log(FALLING)).probs == pytest.approx(expected, abs=1e-5)
    assert reading("temperature", chain, np.log(FALLING), []) == pytest.approx(1.42322, abs=1e-5)


@pytest.mark.parametrize(
    ("curve", "expected"),
    [(1, [5, 4.5, 3, -INF]), (2, [5, 4.5, 2, -INF]), (3, [5, 4.5, 1, -INF])],
)
def test_smoothing_bends_the_gap_to_the_best_logit(curve, expected):
    chain = [stage("smoothing", factor=0.5, curve=curve)]
    assert apply_chain(chain, [5, 4, 3, -INF]).logits.tolist() == expected


def test_smoothing_with_a_curve_over_3_can_change_the_best_token():
    assert apply_chain([stage("smoothing", curve=9)], [0, -0.5, -4]).argmax == 1


def test_adaptive_p_first_step():
    probs = apply_chain([stage("adaptive_p", target=0.2)], np.log(FALLING)).probs
    assert probs == pytest.approx([0.03584, 0.22417, 0.51581, 0.22417], abs=1e-5)


def test_adaptive_p_follows_the_weighted_sum_of_earlier_draws():
    target, decay, output = 0.2, 0.8, [0, 3, 0, 1]
    total, weight = target / (1 - decay), 1 / (1 - decay)
    for token in output:
        total, weight = FALLING[token] + decay * total, 1 + decay * weight
    chain = [stage("adaptive_p", target=target, decay=decay)]
    aim = reading("aim", chain, np.log(FALLING), output)
    assert aim == pytest.approx(2 * target - total / weight)


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat_carries_mu_on(version):
    chain = [stage("mirostat", version=version, tau=5, eta=0.1)]
    assert [reading("mu", chain, [0, -INF], [0] * n) for n in range(3)] == [10, 10.5, 11]


def test_mirostat_measures_surprise_after_its_cut():
    mu = reading("mu", [stage("mirostat", tau=1, eta=0.5)], np.log(FALLING), [1])
    assert mu == pytest.approx(2 - 0.5 * (-math.log2(3 / 7) - 1))


def test_mirostat_learns_nothing_from_a_token_that_it_removed():
    assert reading("mu", [stage("mirostat", tau=1)], np.log(FALLING), [3]) == 2


@pytest.mark.parametrize("exponent", [0.7, 1.1, 2.0])
def test_mirostat_1_on_an_exact_zipf_law(exponent):
    excess = exponent - 1
    k = int((excess * 2**6 / (1 - 1000**-excess)) ** (1 / exponent))
    logits = -exponent * np.log(np.arange(1, 1001))
    assert kept([stage("mirostat", version=1, tau=3)], logits) == list(range(k))


def test_mirostat_1_at_an_exponent_of_one_takes_the_limit():
    chain, logits = [stage("mirostat", version=1, tau=3)], -np.log(np.arange(1, 1001))
    assert len(kept(chain, logits)) == int(2**6 / math.log(1000))


def test_top_k_keeps_exactly_k_of_a_tie():
    assert kept([stage("top_k", k=2)], [2, 1, 1, 0]) == [0, 1]


def test_greedy_and_top_1_agree_on_a_half_precision_tie():
    logits = [3, 21.375, 21.375]
    drawn = {apply_chain([stage("top_k", k=1)], logits, seed=seed).token for seed in range(20)}
    assert drawn == {apply_chain([], logits).argmax} == {1}


def test_repetition_multiplies_a_negative_logit_once():
    chain = [stage("penalties", repetition=1.5)]
    assert apply_chain(chain, [-3, 3, 1], output=[0, 0, 1]).logits.tolist() == [-4.5, 2, 1]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({}, [-1.5, -2.5, -1.5, 0]),
        ({"include_prompt": False}, [0, -1.5, -1.5, 0]),
        ({"window": 3}, [0, -2.5, -1.5, 0]),
    ],
)
def test_frequency_counts_and_presence_does_not(scope, expected):
    chain = [stage("penalties", frequency=1, presence=0.5, **scope)]
    assert apply_chain(chain, [0] * 4, prompt=[0, 1], output=[1, 2]).logits.tolist() == expected


def test_top_n_sigma_ignores_removed_tokens():
    chain, logits = [stage("top_n_sigma", n=1)], [3, 2, 0, -INF]
    assert kept(chain, logits) == [0, 1]
    assert reading("sigma", chain, logits, []) == pytest.approx(1.247, abs=1e-3)


def test_top_h_at_one_still_keeps_only_a_hundred():
    assert kept([stage("top_h", h=1)], -np.arange(150) / 50) == list(range(100))


@pytest.mark.parametrize("value", [1e-38, 1e-307, 5e-324])
@pytest.mark.parametrize("logits", [[20, 10], [-10, -20], [10, -10]])
def test_a_tiny_temperature_is_greedy(value, logits):
    outcome = apply_chain([stage("temperature", value=value)], logits)
    assert outcome.probs.tolist() == [1, 0]
    assert tabulate(outcome).columns[-1].entropy == 0


def test_two_masks_that_leave_nothing_are_both_named():
    chain = [stage("top_k", k=1), stage("temperature"), stage("min_tokens", n=5), XTC]
    outcome = apply_chain(chain, [0, 1, 9], end_tokens=[2])
    assert (outcome.token, outcome.argmax, outcome.probs.tolist()) == (None, None, [0, 0, 0])
    assert outcome.dead_end == (
        "No token is allowed: Top-k 1 left 1 of 3; then Minimum length 5 left 0 of 1."
    )


def test_a_row_with_no_probability_is_a_dead_end():
    outcome = apply_chain([stage("top_p")], [-INF, -INF])
    assert outcome.token is None
    assert "every logit is -inf" in outcome.dead_end

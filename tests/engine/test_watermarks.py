"""Watermarks, against transformers' processors and detector, and against the laws of chance."""

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import (
    SynthIDTextWatermarkingConfig,
    WatermarkDetector,
    WatermarkingConfig,
)

from engine import DecodingError, apply_chain
from engine.watermarks.scheme import binomial_tail, gamma_tail
from tests import tiny
from tests.engine.models import oracle

KEYS = [654, 400, 836, 123, 340, 443]
SCHEMES = ("green_list", "synthid", "gumbel")
GREEN = [
    {},
    {"greenlist_ratio": 0.5, "bias": 3.0, "context_width": 2},
    {"seeding_scheme": "selfhash", "context_width": 4},
]


def mark(scheme="green_list", **fields):
    return {"type": "watermark", "scheme": scheme, **fields}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((mark(**fields), WatermarkingConfig(**fields)) for fields in GREEN),
        (mark("synthid", keys=KEYS), SynthIDTextWatermarkingConfig(5, KEYS)),
        (
            mark(
                "synthid", keys=KEYS, ngram_len=2, context_history_size=9, sampling_table_size=1001
            ),
            SynthIDTextWatermarkingConfig(2, KEYS, 9, sampling_table_size=1001),
        ),
    ],
)
def test_each_step_equals_transformers_processor(ours, theirs):
    rng, processor = np.random.default_rng(0), theirs.construct_processor(tiny.WIDTH, "cpu")
    prompt, output = [5, 6, 7, 8], []
    for _ in range(40):
        logits = rng.normal(0, 3, tiny.WIDTH).astype(np.float32)
        expected = processor(torch.tensor([prompt + output]), torch.tensor(logits[None]))
        probs = apply_chain([ours], logits, prompt, output).probs
        np.testing.assert_allclose(probs, expected[0].softmax(0), atol=1e-5)
        output.append(int(rng.choice([0, 9, 200])))  # so few that contexts repeat


@pytest.mark.parametrize("fields", GREEN)
def test_a_green_text_and_its_detection_equal_transformers(engine, recipe, tiny_model, fields):
    model, config = oracle.plain(tiny_model), WatermarkingConfig(**fields)
    trace = engine.run(recipe(max_tokens=60, chain=[mark(**fields)], strategy={"type": "greedy"}))
    prompt = torch.tensor([trace.prompt_tokens])
    expected = model.generate(prompt, watermarking_config=config, max_new_tokens=60)[
        :, prompt.shape[1] :
    ]
    assert trace.tokens == expected[0].tolist()
    for count_repeats in (True, False)[: 1 + (not fields)]:
        detector = WatermarkDetector(model.config, "cpu", config, not count_repeats)
        theirs = detector(expected, return_dict=True)
        found = engine.detect(trace.tokens, mark(**fields), tiny_model, count_repeats=count_repeats)
        assert (found.z, found.scored) == pytest.approx(
            (theirs.z_score[0], theirs.num_tokens_scored[0])
        )


def test_synthids_marks_are_transformers_g_values(engine, tiny_model):
    tokens = np.random.default_rng(0).choice([3, 9, 200], 50).tolist()
    processor = SynthIDTextWatermarkingConfig(5, KEYS).construct_processor(tiny.WIDTH, "cpu")
    means = processor.compute_g_values(torch.tensor([tokens]))[0].double().mean(1).tolist()
    is_fresh = processor.compute_context_repetition_mask(torch.tensor([tokens]))[0].tolist()
    expected = [mean if fresh else None for mean, fresh in zip(means, is_fresh, strict=True)]
    assert engine.detect(tokens, mark("synthid", keys=KEYS), tiny_model).marks == pytest.approx(
        [None] * 4 + expected
    )
    assert None in expected


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_marked_text_is_found_with_its_key_only_and_editing_weakens_it(
    engine, recipe, tiny_model, scheme
):
    trace = engine.run(
        recipe(max_tokens=150, chain=[{"type": "min_tokens", "n": 150}, mark(scheme)])
    )
    found = engine.detect(trace.tokens, mark(scheme), tiny_model)
    assert found.detected
    assert not engine.detect(trace.tokens, mark(scheme, key=15485864), tiny_model).detected
    edited = [300 if position % 3 == 0 else token for position, token in enumerate(trace.tokens)]
    assert engine.detect(edited, mark(scheme), tiny_model).z < found.z / 2
    assert found.z_so_far[59] == engine.detect(trace.tokens[:60], mark(scheme), tiny_model).z


@pytest.mark.parametrize("scheme", SCHEMES)
def test_on_unmarked_text_the_false_positive_rate_is_the_p_value(engine, tiny_model, scheme):
    """The texts repeat themselves, as real ones do. Counting the repeats would inflate the rate."""
    rng, trials, p_values = np.random.default_rng(1), 400, []
    for key in rng.integers(1, 2**40, trials).tolist():
        text = rng.integers(3, tiny.WIDTH, 60).tolist()
        p_values.append(engine.detect(text + text[:30], mark(scheme, key=key), tiny_model).p_value)
    for level in (0.01, 0.05, 0.25, 0.5):
        # A count has only some p-values, so the rate is that of the largest one under the level.
        reached = max(p for p in p_values if p <= level) if scheme == "green_list" else level
        positives = sum(p <= level for p in p_values)
        assert stats.binomtest(positives, trials, reached).pvalue > 0.001


@pytest.mark.parametrize("scheme", ["synthid", "gumbel"])
def test_over_all_keys_the_distribution_is_the_models(scheme):
    probs = np.array([0.5, 0.3, 0.15, 0.05])
    marked = [apply_chain([mark(scheme, key=key)], np.log(probs)).probs for key in range(1500)]
    np.testing.assert_allclose(np.mean(marked, axis=0), probs, atol=0.04)


def test_the_gumbel_scheme_leaves_a_repeated_context_to_the_seed():
    fresh, repeated = (
        apply_chain([mark("gumbel", ngram_len=2)], [0, 0, 0], output=o) for o in ([1], [1, 1])
    )
    assert (fresh.kept[-1], repeated.kept[-1]) == (1, 3)


def test_the_tails_are_scipys():
    for successes, trials in ((0, 5), (5, 5), (40, 100), (900, 2000)):
        assert binomial_tail(successes, trials, 0.25) == pytest.approx(
            stats.binom.sf(successes - 1, trials, 0.25), rel=1e-8, abs=0
        )
    for total, count in ((0.5, 1), (30, 40), (400, 200)):
        assert gamma_tail(total, count) == pytest.approx(
            stats.gamma.sf(total, count), rel=1e-8, abs=0
        )


def test_the_column_marks_the_green_tokens(engine, recipe, tiny_model):
    trace = engine.run(recipe(chain=[mark()]))
    table = trace.choices[4].table
    green = [
        engine.detect([trace.tokens[3], id], mark(), tiny_model).marks[1] == 1
        for id in table.tokens
    ]
    assert (list(table.columns[1].favoured), any(green)) == (green, True)


def test_bad_input_is_refused_and_a_short_text_proves_nothing(engine, tiny_model):
    for text, stage, message in (
        ("", mark(), "There is no text"),
        ([9999], mark(), "token ids run from 0"),
        ("a", {"type": "top_k"}, "Expected a watermark"),
    ):
        with pytest.raises(DecodingError, match=message):
            engine.detect(text, stage, tiny_model)
    short = engine.detect("a", mark(), tiny_model)
    assert (short.scored, short.z, short.p_value) == (0, 0, 1)


def test_keys_that_give_the_same_bits_are_refused():
    with pytest.raises(ValueError, match="Two of the keys give the same bits"):
        apply_chain([mark("synthid", keys=[5, 5 + 2**16])], [0, 0])


def test_a_tokens_reason_says_that_the_samplers_put_it_first(engine, recipe):
    trace = engine.run(recipe(chain=[mark(bias=9)], strategy={"type": "greedy"}))
    position, rank = next((n, c.rank) for n, c in enumerate(trace.choices) if c.rank > 1)
    assert "The samplers put it first: the model alone gave it" in trace.reason(position)
    assert trace.reason(position).endswith(f"at rank {rank}.")

"""What holds for every chain on every row of logits."""

import math
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from engine import apply_chain, why_not
from engine.extend import Stage
from engine.samplers import Table, tabulate

WIDTH = 8
TOKENS = st.integers(0, WIDTH - 1)
SHIFTS = st.floats(max_value=1e6, allow_nan=False)
BUILT_IN = [kind for kind in Stage.registry.values() if kind.__module__.startswith("engine.")]


def values(name, schema):
    """Everything that the field's own schema allows."""
    if name == "keys":
        return st.lists(
            st.integers(0, schema["items"]["maximum"]), max_size=3, unique_by=lambda key: key % 256
        )
    if name == "bias" and schema["type"] == "array":
        return st.lists(st.fixed_dictionaries({"id": TOKENS, "shift": SHIFTS}), max_size=4)
    if name == "breakers":
        return st.just([])
    if name == "window":
        return st.none() | st.integers(0, 12)
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema["type"] == "boolean":
        return st.booleans()
    if schema["type"] == "integer":
        least = schema["minimum"]
        return st.integers(least, max(least, 12)) | st.just(schema.get("maximum", 10**30))
    return st.just(schema["default"]) | st.floats(
        schema.get("minimum", schema.get("exclusiveMinimum")),
        schema.get("maximum", schema.get("exclusiveMaximum")),
        exclude_min="exclusiveMinimum" in schema,
        exclude_max="exclusiveMaximum" in schema,
        allow_infinity=False,
    )


def stages(kind):
    fields = kind.model_json_schema()["properties"]
    own = {name: values(name, fields[name]) for name in fields if name not in Stage.model_fields}
    return st.builds(kind, **own)


ORDINARY = st.floats(-12, 12) | st.sampled_from([0, 1, -math.inf])
ANY = ORDINARY | st.floats(allow_nan=False, allow_infinity=False)
ROWS = st.one_of(st.lists(each, min_size=WIDTH, max_size=WIDTH) for each in (ORDINARY, ANY))
OTHERS = st.lists(st.one_of(map(stages, BUILT_IN)), max_size=3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.__name__)
@settings(max_examples=40)
@given(data=st.data(), before=OTHERS, logits=ROWS, output=st.lists(TOKENS, max_size=6))
def test_any_chain_gives_a_distribution_that_it_can_explain(kind, data, before, logits, output):
    chain = [*before, data.draw(stages(kind))]
    outcome = apply_chain(chain, logits, prompt=[1, 2], output=output, end_tokens=[0])

    assert outcome.probs.sum() == pytest.approx(0 if outcome.dead_end else 1)
    assert outcome.token is None if outcome.dead_end else outcome.probs[outcome.token] > 0

    table = tabulate(outcome, also=[outcome.token], rows=3)
    assert Table.model_validate_json(table.model_dump_json()) == table
    for column in table.columns:
        assert sum(column.probs) + column.tail == pytest.approx(1 if column.kept else 0)
        assert 0 <= column.entropy <= math.log2(max(1, column.kept)) + 1e-9

    for index, stage in enumerate(chain):
        old, new = outcome.columns[index : index + 2]
        assert not (new[old == -math.inf] > -math.inf).any(), "a removed token came back"
        for token in np.flatnonzero((old > -math.inf) & (new == -math.inf)):
            said = why_not(outcome, token, outcome.token)
            assert said.startswith(f"{stage.title()} removed it: ")
            assert "nan" not in said
        if outcome.kept[index]:
            criterion = stage.criterion(old, outcome.chain.context_of(index))
            assert len(criterion.tokens) == len(criterion.values)
            assert np.isfinite([*criterion.values, criterion.cut or 0]).all()
            assert "nan" not in criterion.caption


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.__name__)
def test_a_stage_describes_itself_and_its_sliders_stay_in_range(kind):
    assert kind.help()
    assert kind().label.startswith(kind.title())
    for name, schema in kind.model_json_schema()["properties"].items():
        assert name in Stage.model_fields or schema["description"]
        for end in schema.get("slider", [])[:2]:
            assert getattr(kind(**{name: end}), name) == end


@given(
    weights=st.lists(st.integers(0, 50), min_size=3, max_size=12).filter(any),
    percent=st.integers(0, 99),
)
def test_tail_free_keeps_what_exact_fractions_keep(weights, percent):
    falling = sorted(weights, reverse=True)
    bends = [abs(a - 2 * b + c) for a, b, c in zip(falling, falling[1:], falling[2:], strict=False)]
    within = sum(100 * running <= percent * sum(bends) for running in accumulate(bends))
    logits = [math.log(weight) if weight else -math.inf for weight in weights]
    outcome = apply_chain([{"type": "tail_free", "z": percent / 100}], logits)
    kept = sorted(np.array(weights)[outcome.probs > 0], reverse=True)
    assert kept == [weight for weight in falling[: 1 + within] if weight]


@given(logits=st.lists(st.floats(-12, 12), min_size=2, max_size=8), a=st.floats(0, 1))
def test_top_a_is_min_p_scaled_by_the_best_probability(logits, a):
    as_min_p = {"type": "min_p", "p": a * softmax(logits).max()}
    expected = apply_chain([as_min_p], logits).probs
    assert apply_chain([{"type": "top_a", "a": a}], logits).probs == pytest.approx(expected)


@given(
    logits=st.lists(st.floats(-12, 12), min_size=2, max_size=8),
    factor=st.floats(0, 100),
    curve=st.floats(1, 3),
)
def test_smoothing_up_to_a_curve_of_3_keeps_the_order(logits, factor, curve):
    chain = [{"type": "smoothing", "factor": factor, "curve": curve}]
    assert (np.diff(apply_chain(chain, sorted(logits)).logits) >= 0).all()

"""Other settings on stored logits, against real runs with those settings."""

import math

import numpy as np
import pytest

from engine import MissingLogits, Replay, apply_chain, why_not
from engine.samplers import tabulate

WARM = [{"type": "temperature", "value": 0.9}]
STATEFUL = [{"type": "dry"}, {"type": "mirostat", "tau": 2}]
CHANGES = [
    {},
    {"seed": 9},
    {"strategy": {"type": "greedy"}},
    {"chain": [{"type": "temperature", "value": 0.7}]},
    {"chain": [*WARM, {"type": "top_p", "p": 0.8}]},
    {"chain": STATEFUL},
    {"chain": [{"type": "top_k", "k": 1}, {"type": "no_repeat_ngram", "n": 1}]},
]


@pytest.mark.parametrize("changes", CHANGES, ids=range(len(CHANGES)))
def test_first_change_is_where_a_real_rerun_parts(cold, recipe, passes, vocabulary, changes):
    for seed in range(4):
        rows = {}
        trace = cold.run(recipe(chain=WARM, seed=seed), rows)
        settings = trace.recipe.replace(**changes)
        pairs = enumerate(zip(trace.choices, cold.run(settings).choices, strict=False))
        expected = next(((n, new.token) for n, (old, new) in pairs if old.token != new.token), None)
        passes.clear()
        assert Replay(trace, rows, settings, vocabulary).first_change() == expected
        assert passes == []


@pytest.mark.parametrize("chain", [WARM, STATEFUL], ids=["stateless", "stateful"])
def test_the_runs_own_settings_give_the_recorded_tables(engine, recipe, vocabulary, chain):
    rows = {}
    trace = engine.run(recipe(chain=chain, prefix=[70, 1]), rows)
    replay = Replay(trace, rows, trace.recipe, vocabulary)
    for position, (choice, outcome) in enumerate(zip(trace.choices, replay, strict=True)):
        for each in (outcome, replay.at(position)):
            assert tabulate(each, also=[choice.token, choice.picked]) == choice.table
    assert replay.first_change() is None


def test_missing_rows_are_reported_and_one_pass_rebuilds_them(engine, recipe):
    rows, rebuilt = {}, {}
    trace = engine.run(recipe(), rows)
    with pytest.raises(MissingLogits):
        Replay(trace, {}, trace.recipe).at(3)
    assert engine.run(trace.recipe.replace(prefix=trace.tokens), rebuilt).passes == 1
    np.testing.assert_allclose(list(rebuilt.values()), list(rows.values()), atol=1e-4)


def test_why_not_names_the_first_stage_that_removed_a_token():
    chain = [{"type": "top_k", "k": 3}, {"type": "min_p", "p": 0.6}]
    outcome = apply_chain(chain, [*np.log([0.4, 0.3, 0.2, 0.1]), -math.inf])
    assert [why_not(outcome, token, 0) for token in (4, 3, 2)] == [
        "The model gives it no probability.",
        "Top-k removed it: with 10.0% it is at rank 4, and k is 3.",
        "Min-p removed it: 22.2% is below 0.6 × 44.4% = 26.7%.",
    ]


def test_why_not_explains_a_token_that_only_lost():
    logits = np.log([0.6, 0.4])
    outcome = next(o for seed in range(50) if (o := apply_chain([], logits, seed=seed)).token == 1)
    assert why_not(outcome, 1, 1) == "These settings do take it: it has 40.0%, at rank 2."
    assert why_not(outcome, 1, 0).endswith("Greedy takes rank 1.")
    own, _, winner = why_not(outcome, 0, 1).partition(", under the winner's ")
    assert "ln p + noise is -0.51" in own
    assert float(own.rpartition(" ")[2]) < float(winner.rstrip("."))

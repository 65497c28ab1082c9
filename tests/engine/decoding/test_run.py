"""Forced tokens, and the logits that a run stores."""

import numpy as np
import pytest

from tests import tiny

STATEFUL = [{"type": "mirostat", "tau": 3}, {"type": "adaptive_p"}]


def readings(trace):
    columns = [column for choice in trace.choices for column in choice.table.columns]
    return [value for column in columns for value in column.readings.values()]


@pytest.mark.parametrize("stored", [(), (0, 1), (0, 2, 3), range(12)], ids=str)
@pytest.mark.parametrize("count", [1, 5, 12])
def test_forcing_a_runs_own_tokens_repeats_it(cold, recipe, count, stored):
    rows = {}
    whole = cold.run(recipe(chain=STATEFUL), rows)
    given = {position: rows[position] for position in stored}
    again = cold.run(recipe(chain=STATEFUL, prefix=whole.tokens[:count]), given)
    assert (again.tokens, again.text, again.finish) == (whole.tokens, whole.text, "length")
    assert [choice.forced for choice in again.choices] == [n < count for n in range(12)]
    assert [choice.picked for choice in again.choices] == whole.tokens
    assert readings(again) == pytest.approx(readings(whole), abs=1e-3)
    np.testing.assert_allclose([given[n] for n in range(12)], list(rows.values()), atol=1e-4)


def test_a_fork_with_stored_logits_scores_one_new_node(cold, recipe, passes):
    rows, fresh = {}, {}
    prefix = [*cold.run(recipe(), rows).tokens[:6], 77]
    passes.clear()
    fork = cold.run(recipe(prefix=prefix), rows)
    assert passes == [[1]] * 5
    cold.registry.prefix_cache.forget()
    assert cold.run(recipe(prefix=prefix), fresh).tokens == fork.tokens
    np.testing.assert_allclose(list(rows.values()), list(fresh.values()), atol=1e-4)


def test_a_wholly_stored_run_needs_no_pass(cold, recipe):
    rows = {}
    assert cold.run(recipe(prefix=cold.run(recipe(), rows).tokens), rows).passes == 0


@pytest.mark.parametrize("count", [127, 128, 129, 200])
def test_a_long_prefix_is_read_in_pieces(cold, recipe, count):
    long = recipe(max_tokens=count + 2, chain=[{"type": "top_k", "k": 20}])
    whole = cold.run(long)
    cold.registry.prefix_cache.forget()
    again = cold.run(long | {"prefix": whole.tokens[:count]})
    assert [choice.picked for choice in again.choices] == whole.tokens
    assert again.passes == 2


def test_a_token_that_the_chain_removed_can_be_forced(engine, recipe):
    trace = engine.run(recipe(prefix=[1], chain=[{"type": "mirostat", "tau": 1}]))
    first, second = trace.choices[:2]
    assert (first.token, first.prob, first.forced) == (1, 0, True)
    assert first.logprob < 0
    assert first.picked != 1
    assert second.table.columns[-1].readings["mu"] == 2


def test_forced_tokens_after_an_end_are_reported_as_unused(engine, recipe):
    trace = engine.run(recipe(prefix=[70, tiny.END, 71]))
    assert (trace.tokens, trace.finish) == ([70, tiny.END], "stop")
    assert "the rest is unused" in trace.warnings[-1]

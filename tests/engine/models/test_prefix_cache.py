import numpy as np
import pytest

from engine import LIMITS, Engine
from engine.accounts import Claim
from engine.models.prefix_cache import PrefixCache
from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle


def remember(prefix_cache, model, tokens):
    tree = Tree(model)
    nodes = tree.extend(tokens, None)
    model.forward([Request(tree, nodes)])
    prefix_cache.remember(tree, nodes[-1])
    return tree


def reused(prefix_cache, model, tokens):
    return len(prefix_cache.open(model, tokens)[1])


@pytest.mark.parametrize("fast", [True, False])
def test_a_path_scattered_over_a_tree_is_carried_over(tmp_path, fast):
    folder = tiny.save(tmp_path, "mistral", sliding_window=3)
    model, prefix_cache = oracle.load(folder, fast=fast), PrefixCache()
    tree, nodes, tip = Tree(model), [], None
    for token in range(10, 17):
        nodes += [tree.add(99, tip), tip := tree.add(token, tip)]
    model.forward([Request(tree, nodes)])
    prefix_cache.remember(tree, tip)

    tokens = [10, 11, 12, 13, 14, 50]
    other, held = prefix_cache.open(model, tokens)
    assert [node.token for node in held] == tokens[:5]
    [scores] = model.forward([Request(other, [other.add(50, held[-1])])])
    oracle.assert_close(scores.logits[0], oracle.alone(oracle.plain(folder), tokens)[0], 1e-4)


def test_the_longest_match_of_the_same_model_wins(model, tiny_model):
    prefix_cache = PrefixCache()
    for tokens in ([5, 6, 7, 8], [5, 6, 9]):
        remember(prefix_cache, model, tokens)
    assert reused(prefix_cache, model, [5, 6, 7, 1]) == 3
    assert reused(prefix_cache, model, [6]) == 0
    assert reused(prefix_cache, oracle.load(tiny_model), [5, 6]) == 0


def test_the_oldest_path_goes_when_the_bytes_are_spent(model, monkeypatch):
    prefix_cache = PrefixCache()
    monkeypatch.setattr(LIMITS, "prefix_bytes", 2 * remember(prefix_cache, model, [5]).cache.nbytes)
    remember(prefix_cache, model, [6])
    remember(prefix_cache, model, [7])
    assert [reused(prefix_cache, model, [token]) for token in (5, 6, 7)] == [0, 1, 1]


def test_a_second_run_reads_only_the_last_prompt_token(cold, recipe):
    rows, again = {}, {}
    first, second = cold.run(recipe(), rows), cold.run(recipe(), again)
    assert (first.reused_tokens, second.reused_tokens) == (0, len(first.prompt_tokens) - 1)
    assert second.timeline[0].nodes == 1
    assert second.tokens == first.tokens
    np.testing.assert_allclose(list(again.values()), list(rows.values()), atol=1e-4)


def test_a_model_scored_path_by_path_reuses_nothing_and_stays_right(tmp_path, recipe):
    engine, given = Engine("cpu"), recipe(model=tiny.save(tmp_path, "bloom"))
    first, second = engine.run(given), engine.run(given)
    assert (second.reused_tokens, second.tokens) == (0, first.tokens)


def test_one_visitors_paths_do_not_push_out_anothers(model, monkeypatch):
    prefix_cache = PrefixCache()
    with Claim().active():
        monkeypatch.setattr(
            LIMITS, "prefix_bytes", 4 * remember(prefix_cache, model, [5]).cache.nbytes
        )
    with Claim().active():
        for token in range(10, 20):
            remember(prefix_cache, model, [token])
    assert [reused(prefix_cache, model, [token]) for token in (5, 16, 17, 19)] == [1, 0, 1, 1]

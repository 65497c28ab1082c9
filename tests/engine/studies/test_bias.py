import math

import pytest

from engine import LIMITS, DecodingError, complete, masking_bias
from engine.remote import RemoteEngine
from tests import tiny
from tests.engine.remote.test_remote_engine import Workers
from tests.engine.strategies import conditional
from tests.engine.strategies.conditional import distance, normalised, recipe_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return conditional.save_model(tmp_path_factory.mktemp("misled"))


def column(bias, name):
    return {row.text: getattr(row, name) for row in bias.texts}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"constraint": {"type": "grammar", "text": 'start: "t" ("he" | "ea") | "a" | "at"'}},
        {"chain": [{"type": "top_k", "k": 1}], "stop": ["e"], "max_tokens": 1},
        {"prefix": tiny.tokenizer().encode("t")},
    ],
    ids=["choice", "grammar", "settings that are left out", "prefix"],
)
def test_the_three_distributions_are_those_of_brute_force(engine, folder, changes):
    model, masking = conditional.Oracle(folder).masses(changes.get("prefix", ()))
    true = dict.fromkeys(conditional.OPTIONS, 0) | normalised(model)
    bias = complete(masking_bias(engine, recipe_for(folder, **changes), 256, 6))
    assert column(bias, "true") == pytest.approx(true, abs=2e-4)
    assert column(bias, "masking") == pytest.approx({t: masking[t] for t in true}, abs=2e-4)
    assert math.exp(bias.log_valid) == pytest.approx(sum(model.values()), rel=2e-4)
    assert bias.masking_distance == pytest.approx(distance(true, masking), abs=4e-4)
    assert bias.smc_distance == pytest.approx(distance(true, column(bias, "smc")), abs=4e-4)
    assert bias.smc_distance < 0.1
    assert bias.smc_log_valid == pytest.approx(bias.log_valid, abs=0.2)


@pytest.mark.parametrize("nodes", [5, 7, 9])
def test_the_unexplored_share_bounds_the_error(engine, folder, monkeypatch, nodes):
    monkeypatch.setattr(LIMITS, "enumerated_nodes", nodes)
    model, _ = conditional.Oracle(folder).masses()
    bias = complete(masking_bias(engine, recipe_for(folder), 2, 2))
    assert bias.nodes == nodes
    assert 0 < distance(column(bias, "true"), normalised(model)) <= bias.unexplored
    assert sum(column(bias, "masking").values()) + bias.unexplored_masking == pytest.approx(1)


def test_smc_is_measured_on_real_runs_of_consecutive_seeds(engine, folder):
    bias = complete(masking_bias(engine, recipe_for(folder, seed=5), 1, 8))
    texts = [engine.run(recipe_for(folder, seed=seed)).text for seed in range(5, 13)]
    assert column(bias, "smc") == {text: texts.count(text) / 8 for text in conditional.OPTIONS}


def test_workers_take_it_in_one_call_and_give_the_same_answer(engine, folder):
    workers = Workers()
    there = complete(masking_bias(RemoteEngine(workers), recipe_for(folder), 8, 4))
    assert there == complete(masking_bias(engine, recipe_for(folder), 8, 4))
    assert len(workers.orders) == 1


def test_progress_only_rises(engine, folder):
    shares = list(masking_bias(engine, recipe_for(folder), 256, 6))
    assert shares == sorted(shares)
    assert shares[0] == 0 < 0.5 < shares[-1] <= 1


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (None, "needs a recipe with a constraint"),
        ({"type": "regex", "pattern": "a+"}, "texts of more than 100 bytes"),
        ({"type": "regex", "pattern": "[a-z]{3}"}, "more than 1,000 texts"),
        ({"type": "grammar", "text": 'start: "(" start ")" | "x"'}, "more than 100 bytes"),
        ({"type": "ban", "words": ["cat"]}, "more than 1,000 texts"),
    ],
)
def test_a_language_that_is_infinite_or_too_large_is_refused(engine, folder, rule, said):
    with pytest.raises(DecodingError, match=said):
        complete(masking_bias(engine, recipe_for(folder, constraint=rule)))

import csv
import io
import json
import math

import pytest
from typer.testing import CliRunner

from engine import DecodingError, Recipe, Sweep, complete, metrics, samples, varied, vote
from engine.cli import app


def test_metrics_of_a_known_text(engine, recipe, vocabulary):
    tokens = vocabulary.encode(" the cat the cat the cat")
    trace = engine.run(recipe(prefix=tokens, max_tokens=6, chain=[{"type": "top_k", "k": 7}]))
    found = metrics(trace)
    assert [
        found[key]
        for key in ("repetition", "type_token_ratio", "distinct_2", "distinct_3", "mean_kept")
    ] == pytest.approx([1 / 3, 2 / 6, 2 / 5, 2 / 4, 7])
    assert found["perplexity"] == pytest.approx(
        math.prod(math.exp(-c.logprob / 6) for c in trace.choices)
    )


def test_the_tree_of_samples_spells_each_one(engine, recipe):
    given = Recipe.model_validate(recipe(max_tokens=5, chain=[{"type": "top_k", "k": 2}]))
    found = complete(samples(engine, given, 8))
    assert found.texts == tuple(engine.run(given.replace(seed=seed)).text for seed in range(1, 9))
    for number, text in enumerate(found.texts):
        assert "".join(branch.text for branch in found.branches if number in branch.samples) == text


def test_the_vote_reads_numbers_as_people_write_them():
    assert vote(["So 1,200.", "x = 1200.0", "3-5", "none", "It is -5"], "last number") == [
        ("1200", 2),
        ("5", 1),
        ("-5", 1),
    ]


def test_a_sweep_trades_likelihood_for_diversity(engine, recipe):
    settings = varied(Recipe.model_validate(recipe()), "temperature.value", [0, 3])
    sweep = complete(Sweep(settings, ["=1+1", "The cat"], range(4)).run(engine))
    cold, hot = sweep.summary()
    assert (cold.runs, hot.runs, cold.diversity.high) == (2, 8, 0)
    assert hot.likelihood.low < hot.likelihood.mean < hot.likelihood.high < cold.likelihood.low
    rows = list(csv.DictReader(io.StringIO(sweep.csv())))
    assert rows[0]["prompt"] == "'=1+1"
    assert (
        rows[-1]["text"].lstrip("'")
        == engine.run(settings[hot.setting].replace(prompt="The cat", seed=3)).text
    )
    with pytest.raises(DecodingError, match="It has: p"):
        varied(settings[hot.setting], "top_p.q", [1])


def test_the_command_adds_bleu_and_rouge_where_there_are_references(
    engine, recipe, tiny_model, tmp_path
):
    greedy = engine.run(recipe(strategy={"type": "greedy"})).text
    (tmp_path / "prompts.jsonl").write_text(
        json.dumps({"prompt": recipe()["prompt"], "reference": greedy})
        + '\r\n\r\n{"prompt": "Hi"}',
        "utf-8-sig",
    )
    options = (
        f"bench --model {tiny_model} --device cpu --max-tokens 12 --prompts "
        f"{tmp_path}/prompts.jsonl --csv {tmp_path}/runs.csv --sweep temperature.value=0,5"
    ).split()
    cold, hot = json.loads(CliRunner().invoke(app, [*options, "--json"]).stdout)
    assert (cold["bleu"], cold["rouge_l"]) == pytest.approx((100, 1))
    assert hot["rouge_l"] < 0.5
    assert "ROUGE-L" in CliRunner().invoke(app, options).stdout
    assert (
        len(list(csv.DictReader((tmp_path / "runs.csv").open(encoding="utf-8-sig", newline=""))))
        == 2 + 8  # temperature 0 runs once for each prompt
    )


def test_a_stopped_sweep_keeps_the_runs_that_ended(engine, recipe):
    long = Recipe.model_validate(recipe(max_tokens=40))
    settings = {"short": long.replace(max_tokens=2), "long": long}
    sweep = Sweep(settings, ["The cat", "A dog"], range(2))
    study = sweep.run(engine)
    assert 0.3 < next(share for share in study if share > 0.3) < 0.31
    study.close()
    assert [row.setting for row in sweep.rows] == ["short"] * 2

import json
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from engine.bench import llama_cpp, shapes
from engine.cli import app


@pytest.fixture
def bench(tiny_model, monkeypatch):
    monkeypatch.setattr(llama_cpp, "usable", lambda spec: False)  # whether or not it is installed
    usual = ["bench", "--model", tiny_model, "--device", "cpu", "--max-tokens", "6"]
    return lambda *options: CliRunner().invoke(app, [*usual, *options])


def test_both_methods_write_the_same_number_of_tokens(bench, tmp_path):
    (tmp_path / "prompts.txt").write_text("Hello\nWhy?\nOnce\n")
    result = bench("--prompts", str(tmp_path / "prompts.txt"), "--temperature", "0", "--json")
    report = json.loads(result.stdout)
    theirs, ours = report["methods"]["generate"], report["methods"]["plain"]
    assert (report["prompts"], report["settings"]) == (3, "greedy")
    assert [(m["tokens"], m["tokens_a_pass"]) for m in (theirs, ours)] == [(18, 1)] * 2
    ratio = ours["tokens_a_second"] / theirs["tokens_a_second"]
    assert ours["against_generate"] == pytest.approx(ratio)


def test_the_bundled_prompts_give_a_table(bench):
    result = bench("--limit", "1")
    assert result.exit_code == 0
    assert "Tokens/s" in result.stdout
    assert "plain" in result.stdout


def test_a_bad_setting_ends_with_a_sentence(bench):
    result = bench("--top-p", "2")
    assert result.exit_code == 2
    assert "less than or equal to 1; got 2" in result.stderr


def test_drafters_are_measured_beside_plain_and_assisted_decoding(bench, tiny_draft, tiny_heads):
    drafters = ["--drafter", "medusa", "--drafter", "model", "--draft", tiny_draft]
    result = bench(*drafters, "--heads", tiny_heads, "--temperature", "0", "--limit", "3", "--json")
    methods = json.loads(result.stdout)["methods"]
    assert {name: row["same_as_plain"] for name, row in methods.items()} == dict.fromkeys(
        ["plain", "medusa", "model", "generate", "assisted"], 3
    )
    assert methods["model"]["tokens_a_pass"] > 1


def test_one_run_measures_and_plots_every_method(bench, tiny_model, tiny_eagle, tmp_path):
    options = [
        "--all",
        "--draft",
        tiny_model,
        "--heads",
        tiny_eagle,
        "--drafter",
        "eagle:3",
        "--json",
    ]
    result = bench(
        *options, "--temperature", "0", "--limit", "2", "--plot", str(tmp_path / "a.svg")
    )
    names = {"plain", "auto", "eagle", "eagle 3", "lookup", "generate", "generate with lookup"}
    methods = json.loads(result.stdout)["methods"]
    assert [methods[name]["same_as_plain"] for name in names] == [2] * len(names)
    assert names <= {element.text for element in ElementTree.parse(tmp_path / "a.svg").iter()}


def test_a_shape_needs_no_model(bench, monkeypatch):
    monkeypatch.setitem(shapes.SHAPES, "small", (300, 32, 48, 2, 4, 2, True))
    found = json.loads(bench("--shape", "small", "--bandwidth", "2", "--json").stdout)["shape"]
    read = 2 * (2 * (2 * 32 * 32 + 2 * 16 * 32 + 3 * 48 * 32 + 2 * 32) + 32 + 300 * 32)
    assert found["weights_gb"] * 1e9 == pytest.approx(read)
    assert found["share_of_bandwidth"] == pytest.approx(read / found["step_ms"] / 2e6)
    assert "Choose from: SmolLM2-135M" in bench("--shape", "huge").stderr


def test_scoring_is_measured_beside_one_plain_pass(bench):
    (found,) = json.loads(bench("--scoring").stdout)["lengths"].values()
    assert (found["equal_ranks"], found["largest_logprob_difference"] < 1e-4) == (200, True)
    assert 0 < found["seconds_in_passes"] < found["seconds"]

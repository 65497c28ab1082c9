import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from engine import Engine
from engine.cli import app
from engine.training import corpus, fitting, medusa
from engine.training.writer import Writer
from tests import tiny

WEIGHTS = "medusa_lm_head.safetensors"


@pytest.fixture
def train(tiny_model):
    usual = [
        "train",
        "medusa",
        "--tokens",
        "600",
        "--length",
        "12",
        "--rows",
        "8",
        "--epochs",
        "30",
        "--heads",
        "2",
        "--device",
        "cpu",
    ]
    return lambda *options, model=tiny_model: CliRunner().invoke(
        app, [*usual, "--model", model, *map(str, options)]
    )


def test_training_beats_guessing_on_held_out_answers(tiny_heads):
    config = json.loads(Path(tiny_heads, "config.json").read_text())
    first = config["held_out_accuracy"][0]
    assert 0.1 < first["top1"] < first["top5"]
    assert (config["data"]["given_prompts"], len(config["held_out_accuracy"])) == (0, 3)


def test_the_kept_states_are_those_of_a_plain_pass(model):
    answer = next(Writer(model, ["The cat"], 8, 0.5, 0).answers(iter([0]), 4))
    ids = torch.tensor([model.spec.encode_prompt("The cat", True, None) + answer.tokens.tolist()])
    with torch.no_grad():
        output = tiny.build()(ids[:, :-1], output_hidden_states=True)
    torch.testing.assert_close(
        answer.hidden.float(), output.hidden_states[-1][0, -8:], atol=5e-3, rtol=0
    )
    assert answer.top_tokens[:, 0].tolist() == output.logits[0, -8:].argmax(1).tolist()


@pytest.mark.parametrize("family", ["gpt2", "bloom"])
def test_heads_for_any_model_are_found_with_no_option(train, tmp_path, family):
    model = tiny.save(tmp_path / "model", family)
    (tmp_path / "model" / "chat_template.jinja").unlink()
    result = train("--no-sees-token", "--vocabulary", 50, "--epochs", 5, model=model)
    assert "head 2: top-1" in result.stdout
    recipe = {"model": model, "prompt": "The", "max_tokens": 5, "strategy": {"type": "speculative"}}
    assert "alone. They guess among 50 tokens" in Engine("cpu").run(recipe).drafter


def test_an_interrupted_fit_resumes_to_the_same_heads(train, tmp_path, monkeypatch):
    (tmp_path / "prompts.txt").write_text("The cat\nThe sea\n")
    given = ("--prompts", tmp_path / "prompts.txt")
    assert train(*given, "--out", tmp_path / "whole").exit_code == 0
    steps, learn = [], medusa.MedusaTrainer._learn

    def interrupted(self, rows):
        steps.append(None)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return learn(self, rows)

    monkeypatch.setattr(fitting, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(medusa.MedusaTrainer, "_learn", interrupted)
    assert train(*given, "--out", tmp_path / "parts").exit_code != 0
    assert not (tmp_path / "parts" / WEIGHTS).exists()
    monkeypatch.setattr(Writer, "_write", None)
    assert train(*given, "--out", tmp_path / "parts").exit_code == 0
    whole, parts = (load_file(tmp_path / name / WEIGHTS) for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole)
    assert len(steps) < 12
    assert (
        json.loads((tmp_path / "parts" / "config.json").read_text())["data"]["given_prompts"] == 2
    )


def test_more_data_repeats_no_answer(model, tmp_path):
    writer = Writer(model, [], 6, 0.5, 0)
    for tokens in (30, 120):
        found = corpus.gather(tmp_path, writer, {}, tokens, 4, lambda *_: None)
    assert len(found.tokens) >= 120
    assert found.number.unique(return_counts=True)[1].max() <= 6


def test_the_shortest_training_gives_heads_that_load(train, recipe, tmp_path):
    assert train("--out", tmp_path, "--epochs", 0.01).exit_code == 0
    trace = Engine("cpu", heads=[str(tmp_path)]).run(recipe(strategy={"type": "speculative"}))
    assert "added on this machine" in trace.drafter


def test_bad_input_ends_with_a_sentence(train, tmp_path):
    assert "too little data" in train("--out", tmp_path, "--tokens", 1, "--rows", 1).stderr
    assert "another temperature (0.5)" in train("--out", tmp_path, "--temperature", 1).stderr
    assert "cannot be read" in train("--prompts", tmp_path / "missing.txt").stderr

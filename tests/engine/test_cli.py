import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from engine import Trace
from engine.cli import app

PLUGIN = """
import numpy as np
from engine import Stage

class OnlyZ(Stage):
    type: str = "only_z"

    def apply(self, logits, at):
        return np.where(np.arange(len(logits)) == at.vocabulary.find("z"), logits, -np.inf)
"""


@pytest.fixture
def run(tmp_path):
    def invoke(recipe, *options, charset="utf-8"):
        file = tmp_path / "recipe.json"
        file.write_text(recipe if isinstance(recipe, str) else json.dumps(recipe))
        return CliRunner(charset).invoke(app, ["run", str(file), "--device", "cpu", *options])

    return invoke


def test_run_prints_the_text(run, engine, recipe):
    result = run(recipe())
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == engine.run(recipe()).text + "\n"


def test_json_prints_the_trace_with_notes_and_the_seed_beside_it(run, recipe):
    result = run(recipe(seed=None, chat=False, system="Be kind."), "--json")
    trace = Trace.model_validate_json(result.stdout)
    assert f"Note: {trace.warnings[0]}\n" in result.stderr
    assert result.stderr.endswith(f"Seed: {trace.recipe.seed}\n")


def test_the_text_is_utf8_whatever_the_locale(run, recipe, vocabulary):
    result = run(recipe(prefix=vocabulary.encode("😊"), max_tokens=4), charset="cp1252")
    assert result.stdout_bytes.decode().strip() == "😊"


def test_a_plugin_adds_a_stage(run, recipe, registry, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    result = run(recipe(chain=[{"type": "only_z"}]), "--plugin", str(tmp_path / "mine.py"))
    assert result.stdout == "z" * 12 + "\n"


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        ("{", [], "not valid JSON at line 1"),
        ("[]", [], "Error: Input should be a valid dictionary"),
        ({"prompt": "Hi", "chain": [{"type": "top_p", "p": 2}]}, [], "Error: chain.0.p: "),
        ("{}", ["--dtype", "int4"], "Error: dtype: Unknown dtype 'int4'"),
        ("{}", ["--plugin", "absent.py"], "The plugin absent.py failed"),
    ],
)
def test_bad_input_ends_with_a_sentence_and_status_2(run, given, options, words):
    result = run(given, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_the_module_reads_standard_input(pytestconfig):
    done = subprocess.run(
        [sys.executable, "-m", "engine", "run", "-"],
        input='{"prompt": ""}',
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.startswith("Error: prompt: The prompt is empty.")

"""Downloading, and each way that it fails, through the real client and a mock hub."""

import json
import subprocess
import sys

import pytest

from tests.engine.models import mock_hub


@pytest.fixture(scope="module")
def loads(tiny_model, tmp_path_factory, pytestconfig):
    command = [sys.executable, "-m", mock_hub.__name__, tiny_model, tmp_path_factory.mktemp("hub")]
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_download_reports_progress_and_names_its_revision(loads):
    shares = [share for text, share in loads["first"]["progress"] if text.startswith("Downloading")]
    assert shares[-1] == 1
    assert loads["first"]["revision"] == mock_hub.COMMIT


def test_only_the_files_that_are_needed_are_fetched(loads):
    fetched = {path.rpartition("/")[2] for path in loads["first"]["requests"]}
    assert "model.safetensors" in fetched
    assert "unwanted.onnx" not in fetched


def test_a_mirror_that_lags_gives_the_commit_that_it_holds(loads):
    assert loads["mirrored"]["revision"] == mock_hub.COMMIT


def test_a_downloaded_model_needs_no_network(loads):
    assert loads["again"]["requests"] == []
    assert loads["kept"]["revision"] == mock_hub.COMMIT


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("gated", "lab/gated is gated. Accept its terms"),
        ("unknown", "Unknown model 'nobody/nothing'"),
        ("no folder", "neither a folder nor"),
        ("offline", "Hugging Face cannot be reached"),
        ("half", "Hugging Face cannot be reached"),
    ],
)
def test_each_failure_has_its_own_sentence(loads, case, words):
    assert words in loads[case]["error"]

"""A real llama-server, on loopback, holding the tiny model."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import httpx
import numpy as np
import pytest
import torch

from engine import DecodingError, Engine, Server
from engine.bench.llama_cpp import write_gguf
from engine.models import ModelSpec
from tests import tiny
from tests.browser.driver import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory, tiny_model):
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on PATH")
    path, port = tmp_path_factory.mktemp("gguf") / "tiny.gguf", free_port()
    write_gguf(ModelSpec.load(tiny_model), tiny.build(), path, torch.float32)
    options = f"--host 127.0.0.1 --port {port} --api-key right -t 1 -ctk f32 -ctv f32 -fa off"
    with subprocess.Popen([program, "-m", path, "--offline", *options.split()]) as process:
        try:
            for _ in range(600):
                assert process.poll() is None
                with suppress(httpx.ConnectError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def served(url, tiny_model, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_SERVER_KEY", "right")
    return Engine(servers=[Server(model=tiny_model, url=url, name="big")])


@pytest.mark.parametrize(
    "changes",
    [
        {"chain": [{"type": "top_k", "k": 5}, {"type": "temperature", "value": 1.4}]},
        {"prompt": "你好 😀", "prefix": [165], "strategy": {"type": "greedy"}},
    ],
    ids=["sampled", "inside a character"],
)
def test_it_gives_the_models_text_and_probabilities(served, engine, recipe, changes):
    rows = {}
    trace, whole = served.run(recipe(model="big", **changes)), engine.run(recipe(**changes), rows)
    assert trace.tokens == whole.tokens
    for position, choice in enumerate(trace.choices):
        probs = np.sort(np.exp(rows[position]) / np.exp(rows[position]).sum())[::-1]
        assert choice.table.columns[0].probs[:11] == pytest.approx(probs[:11], abs=2e-3)
        assert choice.table.columns[0].unknown == pytest.approx(probs[20:].sum(), abs=2e-3)


def test_a_wrong_key_is_reported_and_not_shown(served, recipe, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_SERVER_KEY", "sk-wrong")
    with pytest.raises(DecodingError, match="refused the key") as caught:
        served.run(recipe(model="big"))
    assert "sk-wrong" not in str(caught.value)

"""A real llama-server, on loopback, holding the tiny model."""

import numpy as np
import pytest

from engine import DecodingError, Engine, Server
from tests import llama_cpp

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory, tiny_model):
    file = llama_cpp.tiny_gguf(tiny_model, tmp_path_factory.mktemp("gguf"))
    with llama_cpp.serving(file, "--api-key", "right") as address:
        yield address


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

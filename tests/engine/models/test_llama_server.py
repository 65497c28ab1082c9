"""A real llama-server, on loopback, holding the tiny model."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress

import gguf
import httpx
import numpy as np
import pytest

from engine import DecodingError, Engine, Server
from tests import tiny
from tests.browser.driver import free_port

pytestmark = pytest.mark.slow


def write_gguf(path):
    model, words = tiny.build(), json.loads(tiny.tokenizer().backend_tokenizer.to_str())["model"]
    config, file = model.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(tiny.CONTEXT)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    tokens = sorted(words["vocab"], key=words["vocab"].get)
    file.add_token_list(tokens)
    file.add_token_types([3 if token in tiny.SPECIAL else 1 for token in tokens])
    file.add_token_merges([" ".join(pair) for pair in words["merges"]])
    file.add_bos_token_id(0)
    file.add_eos_token_id(tiny.END)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        file.add_tensor(names.get_name(name, [".weight"]), weight.numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on PATH")
    path, port = tmp_path_factory.mktemp("gguf") / "tiny.gguf", free_port()
    write_gguf(path)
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

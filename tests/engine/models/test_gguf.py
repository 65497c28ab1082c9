"""GGUF files, judged by the transformers model that each was written from."""

import gguf
import pytest
import torch
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from engine import DecodingError, Engine
from engine.bench.llama_cpp import write_gguf
from engine.models import ModelSpec
from tests import tiny
from tests.engine.models.test_own_models import RECIPE, assert_runs


@pytest.fixture
def write(monkeypatch):
    def write(path, model, amend=lambda file: None):
        finish = gguf.GGUFWriter.write_header_to_file

        def amended(file):
            file.add_chat_template(tiny.TEMPLATE)
            amend(file)
            finish(file)

        with monkeypatch.context() as patch:
            patch.setattr(gguf.GGUFWriter, "write_header_to_file", amended)
            spec = ModelSpec.of("tiny", model.config, tiny.tokenizer(), None)
            write_gguf(spec, model, path, torch.float32)
        return str(path)

    return write


@pytest.mark.parametrize("name", ["tiny.gguf", "sha256-74701a8c"])
def test_a_file_gives_the_models_logits_and_its_prompt(tmp_path, write, engine, tiny_model, name):
    trace = assert_runs(Engine("cpu"), tiny.build(), model=write(tmp_path / name, tiny.build()))
    usual = engine.run(RECIPE | {"model": tiny_model})
    assert (trace.prompt_tokens, trace.text) == (usual.prompt_tokens, usual.text)
    assert (trace.model.path, trace.model.revision, tiny.END in trace.end_tokens) == (
        "fast",
        None,
        True,
    )


def test_llama_3s_rotary_scaling_is_applied(tmp_path, write):
    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0}
    rope |= {
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    model = tiny.build(rope_parameters=rope)
    plain, _ = LlamaRotaryEmbedding.compute_default_rope_parameters(model.config)
    divisors = (plain / model.model.rotary_emb.inv_freq).numpy()
    assert divisors.max() == pytest.approx(8)
    file = write(tmp_path / "a.gguf", model, lambda f: f.add_tensor("rope_freqs.weight", divisors))
    assert_runs(Engine("cpu"), model, model=file)


def test_what_transformers_leaves_unread_is_a_warning(tmp_path, write):
    def amend(file):
        file.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        file.add_tokenizer_pre("smollm")

    trace = Engine("cpu").run(RECIPE | {"model": write(tmp_path / "a.gguf", tiny.build(), amend)})
    assert "rotary scaling" in trace.warnings[0]
    assert "pre-tokenizer, smollm" in trace.warnings[1]


def test_a_file_that_is_written_again_is_read_again(tmp_path, write):
    engine = Engine("cpu")
    for model in (tiny.build(), tiny.build(seed=1)):
        assert_runs(engine, model, model=write(tmp_path / "a.gguf", model))


def test_a_file_with_no_suffix_loads_where_symbolic_links_are_refused(tmp_path, write, monkeypatch):
    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr("pathlib.Path.symlink_to", refuse)
    assert_runs(Engine("cpu"), model := tiny.build(), model=write(tmp_path / "sha256-1", model))


def test_a_wrong_name_or_file_says_how_to_go_on(tmp_path, write):
    whole = write(tmp_path / "a.gguf", tiny.build())
    (tmp_path / "cut").write_bytes((tmp_path / "a.gguf").read_bytes()[:30_000])
    (tmp_path / "model.safetensors").write_bytes(b"other")
    for name, said in {
        "llama3.2:1b": "ollama show --modelfile llama3.2:1b",
        "hf.co/someone/Some-GGUF:Q4_K_M": "Ollama",
        str(tmp_path): whole,
        str(tmp_path / "b.gguf"): "There is no file",
        "b.gguf": "There is no file",
        str(tmp_path / "cut"): "could not be loaded",
        str(tmp_path / "model.safetensors"): "not a GGUF file",
    }.items():
        with pytest.raises(DecodingError, match=said):
            Engine("cpu").load(name)

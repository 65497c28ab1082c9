"""Which path a model takes, and the folders that are refused."""

import importlib.util
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from engine import DecodingError, Engine
from engine.models import ModelSpec
from engine.models.backends import kernel, linear
from tests import tiny
from tests.engine.models import oracle


@pytest.fixture
def folder(tiny_model, tmp_path):
    """A copy of the tiny model, to be spoilt."""
    return shutil.copytree(tiny_model, tmp_path / "model")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def refusal(name):
    with pytest.raises(DecodingError) as caught:
        Engine("cpu").load(str(name))
    assert caught.value.field == "model"
    assert str(name) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("family", "config", "words"),
    [("gpt2", {}, "this is gpt2"), ("llama", {"hidden_act": "gelu"}, "activation is gelu")],
)
def test_the_trace_says_why_the_fast_path_was_not_taken(tmp_path, recipe, family, config, words):
    trace = Engine("cpu").run(recipe(model=tiny.save(tmp_path, family, **config)))
    assert trace.model.path == "reference"
    assert words in trace.warnings[0]


def test_weights_that_packing_would_round_stay_float32(folder):
    if not linear.can_pack():
        pytest.skip("this processor has no packed kernel")
    weights = load_file(folder / "model.safetensors")
    save_file({name: w * 1.001 for name, w in weights.items()}, folder / "model.safetensors")
    model = oracle.load(str(folder))
    assert (model.info.path, model.info.weights) == ("fast", "float32")
    assert "would round" in model.info.notes[0]
    oracle.assert_scores_trees(model, str(folder))


def test_a_processor_that_cannot_pack_is_noted(tiny_model, monkeypatch):
    monkeypatch.setattr(kernel, "library", lambda: None)
    if linear.can_pack():
        assert "C compiler" in oracle.load(tiny_model).info.notes[0]
    monkeypatch.setattr(linear, "can_pack", lambda: False)
    assert "no packed half-precision kernel" in oracle.load(tiny_model).info.notes[0]


@pytest.mark.parametrize(
    ("family", "head", "kind"),
    [
        ("whisper", "WhisperForConditionalGeneration", "not a text generator"),
        ("bert", "BertForMaskedLM", "an encoder"),
        ("roberta", "RobertaModel", "an encoder"),
        ("bert", None, "an encoder"),
        ("bert", "BertLMHeadModel", "an encoder"),
        ("vit", "ViTModel", "not a text generator"),
    ],
)
def test_other_kinds_of_model_are_refused_by_name(tmp_path, family, head, kind):
    AutoConfig.for_model(family, architectures=head and [head]).save_pretrained(tmp_path)
    assert f"({family}) is {kind}." in refusal(tmp_path)


@pytest.mark.parametrize("family", ["mistral3", "qwen3_vl"])
def test_a_model_that_also_reads_images_writes_text(tmp_path, recipe, family):
    text = {"vocab_size": tiny.WIDTH, "num_key_value_heads": 2, "head_dim": 8}
    sizes = {"hidden_size": 32, "intermediate_size": 48}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 4}
    vision = layers | {"head_dim": 8}
    if family == "qwen3_vl":
        text["rope_parameters"] = {"rope_theta": 100.0, "mrope_section": [2, 1, 1]}
        vision = {"depth": 1, "num_heads": 4, "out_hidden_size": 32, "deepstack_visual_indexes": []}
    config = AutoConfig.for_model(
        family, text_config=text | sizes | layers, vision_config=vision | sizes
    )
    torch.manual_seed(0)
    source = AutoModelForImageTextToText.from_config(config).eval()
    source.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    rows = {}
    trace = Engine("cpu").run(recipe(model=str(tmp_path), max_tokens=4), rows)
    assert (trace.model.path, len(rows)) == ("path by path", 4)
    with torch.inference_mode():
        expected = source(input_ids=torch.tensor([trace.prompt_tokens + trace.tokens])).logits[0]
    for position, row in rows.items():
        oracle.assert_close(row, expected[len(trace.prompt_tokens) - 1 + position], 1e-4)


def needing_timm(folder):
    (folder / "config.json").write_text('{"model_type": "gemma3n"}')


def needing_sentencepiece(folder):
    (folder / "tokenizer.json").rename(folder / "tokenizer.model")
    edit(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizer")


def needing_bitsandbytes(folder):
    quantisation = {"quant_method": "bitsandbytes", "load_in_4bit": True}
    edit(folder / "config.json", quantization_config=quantisation)


@pytest.mark.parametrize(
    ("change", "packages"),
    [
        (needing_timm, "timm"),
        (needing_sentencepiece, "sentencepiece protobuf"),
        (needing_bitsandbytes, "bitsandbytes"),
    ],
)
def test_a_package_that_a_model_needs_is_named(folder, change, packages):
    if importlib.util.find_spec(packages.split()[0]):
        pytest.skip("it is installed")
    change(folder)
    assert f"Run `pip install {packages}`" in refusal(folder)


def test_a_decoder_that_was_set_to_attend_both_ways_is_refused(tmp_path):
    folder = tiny.save(tmp_path, "gemma3_text", use_bidirectional_attention=True)
    assert "attends to later tokens" in refusal(folder)


def test_a_missing_matrix_is_not_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, folder / "model.safetensors")
    assert "lacks 1 of its weights, such as model.layers.1.mlp.up_proj" in refusal(folder)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("*.safetensors", "model.safetensors"), ("tokenizer*", "tokenizer"), ("*", "config.json")],
)
def test_missing_files_are_named(folder, pattern, words):
    for file in folder.glob(pattern):
        file.unlink()
    assert words in refusal(folder).replace(str(folder), "")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "config.json", "tokenizer.json", "generation_config.json"]
)
def test_a_file_cut_short_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:40])
    assert "could not be loaded" in refusal(folder)


def test_weights_of_another_shape_are_refused(folder):
    edit(folder / "config.json", intermediate_size=64)
    assert "do not fit its config" in refusal(folder)


def test_a_config_that_builds_no_model_is_refused(folder):
    edit(folder / "config.json", hidden_act="unheard_of")
    assert "unheard_of" in refusal(folder)


def test_a_models_own_code_is_never_run(folder):
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    edit(folder / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    assert "remote code is never trusted" in refusal(folder)


def test_a_pickled_checkpoint_of_plain_tensors_loads(folder, tiny_model):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    oracle.assert_scores_trees(oracle.load(str(folder)), tiny_model)


def test_end_tokens_are_gathered_from_every_file(folder):
    edit(folder / "config.json", eos_token_id=7)
    edit(folder / "generation_config.json", eos_token_id=[0, 9, 5000])
    assert ModelSpec.load(str(folder)).end_tokens == (0, tiny.END, 7, 9)


def test_sampling_settings_in_the_generation_config_do_not_matter(folder, engine, recipe):
    edit(folder / "generation_config.json", top_k=1, repetition_penalty=5.0)
    assert Engine("cpu").run(recipe(model=str(folder))).tokens == engine.run(recipe()).tokens


def test_engines_that_load_at_once_all_get_their_tied_weights(tmp_path):
    folder = tiny.save(tmp_path, tie_word_embeddings=True)
    with ThreadPoolExecutor(6) as pool:
        loaded = pool.map(lambda _: Engine("cpu").load(folder).path, range(12))
        assert list(loaded) == ["fast"] * 12

import numpy as np
import pytest
import torch

from engine.models.backends import kernel, linear
from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle

MIXED = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}
STRETCHED = {"rope_theta": 100.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCHED}
MODELS = {
    "llama": ("llama", {}),
    "llama, biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama, tied, no groups": ("llama", {"tie_word_embeddings": True, "num_key_value_heads": 4}),
    "llama, stray window": ("llama", {"sliding_window": 3}),
    "llama, llama3 rope": ("llama", {"rope_parameters": LLAMA3}),
    "mistral, window": ("mistral", {"sliding_window": 3}),
    "qwen2, sliding layer": ("qwen2", MIXED),
    "qwen2, unused window": ("qwen2", {**MIXED, "use_sliding_window": False}),
    "qwen2, yarn": ("qwen2", {"rope_parameters": {"rope_type": "yarn", **STRETCHED}}),
    "qwen3, wide heads": ("qwen3", {"head_dim": 16, "num_key_value_heads": 1}),
    "qwen3, sliding layer, biases": ("qwen3", {**MIXED, "attention_bias": True}),
}


@pytest.mark.parametrize("weights", ["packed bfloat16", "packed float16", "float32"])
@pytest.mark.parametrize("name", MODELS)
def test_every_node_scores_as_its_own_path(tmp_path, monkeypatch, name, weights):
    if weights == "packed bfloat16":
        if kernel.library() is None:
            pytest.skip("the native kernel cannot be built here")
    elif weights == "float32":
        monkeypatch.setattr(kernel, "library", lambda: None)
        monkeypatch.setattr(linear, "can_pack", lambda: False)
    elif not linear.can_pack():
        pytest.skip("this processor has no packed kernel")
    else:
        monkeypatch.setattr(kernel, "library", lambda: None)
    family, config = MODELS[name]
    folder = tiny.save(tmp_path, family, **config)
    model = oracle.load(folder)
    assert (model.info.path, model.info.weights) == ("fast", weights)
    oracle.assert_scores_trees(model, folder)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16])
def test_a_half_precision_checkpoint_is_computed_in_float32(tmp_path, stored):
    folder = tiny.save(tmp_path, "qwen3")
    tiny.build("qwen3").to(stored).save_pretrained(folder)
    oracle.assert_scores_trees(oracle.load(folder), folder)


@pytest.mark.parametrize("fast", [True, False])
def test_the_cache_keeps_its_content_as_it_grows(tiny_model, fast):
    model = oracle.load(tiny_model, fast=fast)
    tokens, tree = np.random.default_rng(0).integers(3, tiny.WIDTH, 250).tolist(), Tree(model)
    nodes, sizes = tree.extend(tokens, None), set()
    for start in range(0, 250, 50):
        [scores] = model.forward([Request(tree, nodes[start : start + 50], logits=1)])
        sizes.add(tree.cache.nbytes)
    assert len(sizes) > 1
    oracle.assert_close(scores.logits[0], oracle.alone(oracle.plain(tiny_model), tokens)[0], 1e-4)


@pytest.mark.parametrize(
    ("value", "fits"), [(0.15625, True), (2.0**-30, True), (0.1, False), (2.0**20, False)]
)
def test_only_weights_that_half_precision_holds_are_packed(value, fits):
    assert linear.fits_half(torch.tensor([[1.0, value]])) is fits

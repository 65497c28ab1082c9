import pytest

from engine.models.backends.reference import TREE_TYPES
from tests import tiny
from tests.engine.models import oracle

WINDOW = {"sliding_window": 3}
MIXED = {**WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}

# What sets each architecture apart, switched on and small enough for a short path to feel it.
QUIRKS = {
    "gemma2": {**MIXED, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 8},
    "gemma3_text": {**MIXED, "query_pre_attn_scalar": 8},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "granite": {"attention_multiplier": 0.3, "logits_scaling": 2.0},
    "mistral": WINDOW,
    "mixtral": {**WINDOW, "num_local_experts": 4},
    "phi3": WINDOW,
    "qwen2": {**MIXED, "use_sliding_window": True},
    "qwen3": {**MIXED, "use_sliding_window": True},
    "qwen3_moe": {**WINDOW, **EXPERTS, "use_sliding_window": True},
    "smollm3": {**MIXED, "use_sliding_window": True, "no_rope_layer_interval": 2},
}
# Settings that a config may carry although its architecture pays them no heed.
STRAYS = [("llama", MIXED), ("mixtral", MIXED), ("phi3", MIXED), ("qwen3_moe", MIXED | EXPERTS)]


@pytest.mark.parametrize(
    ("family", "config"),
    [pytest.param(family, QUIRKS.get(family, {}), id=family) for family in TREE_TYPES]
    + [pytest.param(family, config, id=f"{family}, stray") for family, config in STRAYS],
)
def test_every_node_scores_as_its_own_path(tmp_path, family, config):
    folder = tiny.save(tmp_path, family, **config)
    model = oracle.load(folder, fast=False)
    assert model.info.path == "reference"
    oracle.assert_scores_trees(model, folder)

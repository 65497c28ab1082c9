"""Multi-token prediction layers with random weights, against transformers' own."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.cache_utils import MtpCache
from transformers.modeling_layers import MtpModel

from engine import DecodingError
from tests import tiny
from tests.engine.models import oracle

SIZES = {
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 4,
    "v_head_dim": 8,
    "head_dim": 4,
    "num_key_value_heads": 4,
    "moe_intermediate_size": 16,
    "n_routed_experts": 2,
    "num_experts_per_tok": 1,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
}


def save_with_mtp(folder, count):
    """As DeepSeek stores them: after the last layer, and with these names."""
    tiny.save(folder, "deepseek_v3", num_mtp_layers=count, **SIZES)
    weights, random = load_file(folder / "model.safetensors"), torch.Generator().manual_seed(0)
    last = {name.split(".", 3)[3]: w for name, w in weights.items() if ".layers.1." in name}
    shapes = {name: weight.shape for name, weight in last.items()} | {"eh_proj.weight": (32, 64)}
    shapes |= {f"{name}.weight": (32,) for name in ("enorm", "hnorm", "shared_head.norm")}
    for layer in range(2, 2 + count):
        for name, shape in shapes.items():
            noise = torch.randn(*shape, generator=random)
            weight = 1 + noise / 10 if len(shape) == 1 else noise * shape[-1] ** -0.5
            weights[f"model.layers.{layer}.{name}"] = weight
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def with_mtp(**changes):
    return {"type": "speculative", "drafter": {"type": "mtp"}, **changes}


@pytest.mark.parametrize("count", [1, 3])
@torch.inference_mode()
def test_its_drafts_are_transformers_and_its_text_is_plain_decodings(
    engine, recipe, tmp_path, count
):
    folder = save_with_mtp(tmp_path, count)
    few = [{"type": "logit_bias", "bias": [{"id": id, "shift": 50} for id in (300, 310, 320)]}]
    own = recipe(model=folder, max_tokens=40, chain=few)  # with few tokens, some guesses are right
    trace = engine.run(own | {"strategy": with_mtp(greedy=True)})
    assert trace.tokens == engine.run(own | {"strategy": {"type": "greedy"}}).tokens
    assert engine.run(own | {"strategy": with_mtp()}).tokens == engine.run(own).tokens
    statuses = {node.status for step in trace.steps[1:] for node in step.round.nodes}
    assert {"accepted", "rejected"} <= statuses

    model = oracle.plain(folder)
    model._keys_to_ignore_on_load_unexpected = {rf"model\.layers\.{2 + k}\." for k in range(count)}
    theirs, bias = MtpModel.from_pretrained(model), torch.zeros(tiny.WIDTH)
    bias[[300, 310, 320]] = 50
    for step in trace.steps[1:]:
        ids = torch.tensor([trace.prompt_tokens + trace.tokens[: step.position]])
        drafted, logits, _ = theirs(
            input_ids=ids[:, 1:],
            last_hidden_states=model(ids[:, :-1], output_hidden_states=True).hidden_states[-1],
            attention_mask=None,
            position_ids=torch.arange(1, ids.shape[1])[None],
            mtp_cache=MtpCache(config=model.config.get_mtp_config()),
            logits_processor=lambda _, scores: scores + bias,
            full_input_ids=ids,
        )
        nodes = step.round.nodes
        assert len(nodes) == min(count, 39 - step.position)
        assert [node.token for node in nodes] == drafted[0, : len(nodes)].tolist()
        expected = logits[0].softmax(1).amax(1)[: len(nodes)].tolist()
        assert [node.q for node in nodes] == pytest.approx(expected, abs=1e-4)


def test_a_model_without_such_layers_is_refused_by_name(engine, recipe, tmp_path):
    with pytest.raises(DecodingError, match="has no multi-token prediction layers"):
        engine.plan(recipe(strategy=with_mtp()))
    stripped = tiny.save(tmp_path, "deepseek_v3", **SIZES)
    with pytest.raises(DecodingError, match="its checkpoint does not hold them"):
        engine.run(recipe(model=stripped, strategy=with_mtp()))

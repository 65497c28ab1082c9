import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import silu

from engine import DEFAULT_MODEL, DecodingError, Engine
from engine.drafters import checkpoints
from engine.drafters.medusa import layouts
from tests import heads, tiny

ONE = heads.tensors()
SHARED = heads.tensors(outputs=False)
IDS = torch.arange(100, 300)
VLLM = {
    **{f"blocks.{i}.layers.0.weight": ONE[f"{i}.0.linear.weight"] for i in range(3)},
    **{f"lm_heads.{i}.weight": ONE[f"{i}.1.weight"] for i in range(3)},
}


def run(engine, recipe, place, **changes):
    strategy = {"type": "speculative", "drafter": {"type": "medusa", "heads": place}}
    return engine.run(recipe(strategy=strategy, **changes))


@pytest.mark.parametrize(
    ("stored", "file", "meant", "ids"),
    [
        (ONE, "medusa_lm_head.pt", ONE, None),
        (ONE, "medusa_lm_head.safetensors", ONE, None),
        (SHARED, "medusa_lm_head.safetensors", SHARED, None),
        (
            {f"medusa_head.{n}": t for n, t in ONE.items()} | {"model.norm.weight": torch.ones(32)},
            "pytorch_model.bin",
            ONE,
            None,
        ),
        (VLLM, "model.safetensors", {n: t for n, t in ONE.items() if "bias" not in n}, None),
        (
            {f"medusa_heads.{n}": t for n, t in VLLM.items()} | {"token_map": IDS},
            "model.safetensors",
            {n: t for n, t in ONE.items() if "bias" not in n},
            IDS,
        ),
    ],
)
def test_published_layouts_guess_as_the_paper_says(
    engine, recipe, tmp_path, stored, file, meant, ids
):
    trace = run(engine, recipe, heads.save(tmp_path, stored, file, medusa_num_heads=2, version="2"))
    model, ids = tiny.build(), torch.arange(tiny.WIDTH) if ids is None else ids
    for step in trace.steps[1:4]:
        before_the_root = torch.tensor([trace.prompt_tokens + trace.tokens[: step.position - 1]])
        with torch.no_grad():
            h = model(before_the_root, output_hidden_states=True).hidden_states[-1][0, -1]
        assert len(step.round.shortlists) == 3
        for i, shortlist in enumerate(step.round.shortlists):
            state = h + silu(meant[f"{i}.0.linear.weight"] @ h + meant.get(f"{i}.0.linear.bias", 0))
            output = meant.get(f"{i}.1.weight", model.lm_head.weight.data)
            probs, places = (output[ids] @ state).softmax(0).topk(5)
            assert list(shortlist.tokens) == ids[places].tolist()
            assert shortlist.probs == pytest.approx(probs.tolist(), abs=1e-4)
    assert "hidden state alone" in trace.drafter


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        (ONE | {"extra.weight": torch.ones(2)}, "'extra.weight' belongs to no known layout"),
        ({n: t for n, t in ONE.items() if n != "1.0.linear.bias"}, "lack a weight or a bias"),
        ({n: t for n, t in ONE.items() if n != "1.1.weight"}, "3 heads have 2 output matrices"),
        (ONE | {"0.1.weight": torch.ones(99, 32)}, r"\[99, 32\], and this model needs \[384, 32\]"),
        (ONE | {"2.0.linear.weight": torch.zeros(32, 32)}, "head 3 is untrained"),
        (ONE | {"2.0.linear.bias": torch.full((32,), torch.nan)}, "NaN"),
        (SHARED | {"token_map": torch.tensor([1, 999])}, "no set of ids under 384"),
        ({"token_map": IDS}, "no heads"),
    ],
)
def test_loading_is_strict(engine, recipe, tmp_path, stored, said):
    with pytest.raises(DecodingError, match=said):
        run(engine, recipe, heads.save(tmp_path, stored))


def test_damaged_and_newer_files_are_refused(engine, recipe, tmp_path):
    with pytest.raises(DecodingError, match="format version 2; upgrade"):
        run(engine, recipe, heads.save(tmp_path, ONE, version=2, data={}))
    heads.save(tmp_path, ONE)
    (tmp_path / "medusa_lm_head.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(DecodingError, match="is damaged"):
        run(engine, recipe, str(tmp_path))


@pytest.mark.parametrize("lost", ["fuse.", "token_map", "2."])
def test_our_own_heads_must_be_whole(engine, recipe, tiny_heads, tmp_path, lost):
    stored = load_file(f"{tiny_heads}/medusa_lm_head.safetensors")
    config = json.loads(Path(tiny_heads, "config.json").read_text())
    left = {name: tensor for name, tensor in stored.items() if not name.startswith(lost)}
    with pytest.raises(DecodingError, match="is missing"):
        run(engine, recipe, heads.save(tmp_path, left, **config))


def test_a_model_without_heads_is_told_how_to_get_some(recipe, tiny_model):
    engine = Engine("cpu")
    with pytest.raises(DecodingError, match=f"python -m engine train medusa --model {tiny_model}"):
        engine.run(recipe(strategy={"type": "speculative"}))
    assert engine.loaded(tiny_model) is None


def test_only_the_operator_names_heads_on_a_host(recipe, tiny_model, tiny_heads):
    engine = Engine("cpu", models=[tiny_model], heads=[tiny_heads])
    assert "the token just chosen" in engine.run(recipe(strategy={"type": "speculative"})).drafter
    with pytest.raises(DecodingError, match="Only the operator"):
        run(engine, recipe, tiny_heads)


def test_heads_that_name_no_model_are_paired_by_the_operator(recipe, tiny_model, tmp_path):
    place = heads.save(tmp_path, ONE)
    with pytest.raises(DecodingError, match="MODEL="):
        Engine("cpu", heads=[place])
    engine = Engine("cpu", heads=[f"{tiny_model}={place}"])
    assert engine.run(recipe(strategy={"type": "speculative"})).steps[1].round.nodes


@pytest.mark.hub
def test_the_bundled_heads_save_passes_and_keep_the_text(engine):
    plain = {"prompt": "Why is the sky blue?", "max_tokens": 32, "strategy": {"type": "greedy"}}
    trace = engine.run(plain | {"strategy": {"type": "speculative", "greedy": True}})
    assert trace.tokens == engine.run(plain).tokens
    assert trace.passes < 26
    stored = engine.resources.heads.find(DEFAULT_MODEL)
    assert sum(file.stat().st_size for file in stored.path.iterdir()) < 10_000_000


def test_the_360m_models_heads_are_whole():
    stored = Engine("cpu").resources.heads.find("HuggingFaceTB/SmolLM2-360M-Instruct")
    weights = layouts.fitted(layouts.parse(checkpoints.read(stored.path)), 960, 49_152)
    layouts.check_whole(weights, stored.record)
    assert stored.record["held_out_accuracy"][0]["top1"] > 0.25

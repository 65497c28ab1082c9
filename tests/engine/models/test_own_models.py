"""A model in memory, and a folder that is saved again."""

import gc
import shutil
import weakref

import numpy as np
import pytest
import torch

from engine import DecodingError, Engine
from engine.remote import RemoteEngine
from tests import tiny

RECIPE = {"model": "mine", "prompt": "Why is the sky blue?", "max_tokens": 6, "seed": 1}


def assert_runs(engine, model, /, **changes):
    """The engine gives the logits of `model` as it is now."""
    rows = {}
    trace = engine.run(RECIPE | changes, rows)
    ids = torch.tensor([trace.prompt_tokens + trace.tokens[:-1]])
    with torch.no_grad():
        expected = model.eval()(ids).logits[0, len(trace.prompt_tokens) - 1 :]
    np.testing.assert_allclose([rows[at] for at in sorted(rows)], expected, atol=1e-4)
    return trace


@pytest.mark.parametrize(
    ("family", "path"), [("llama", "fast"), ("gpt2", "reference"), ("bloom", "path by path")]
)
def test_a_model_in_training_runs_and_is_left_unchanged(family, path):
    model, tokenizer = tiny.build(family).double().train(), tiny.tokenizer()
    model(torch.tensor([[3, 4]]), output_hidden_states=True).logits.sum().backward()
    tokenizer.backend_tokenizer.enable_truncation(3)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    engine = Engine("cpu", models=["another"])
    assert engine.add_model("mine", model, tokenizer).path == path
    engine.run(RECIPE | {"strategy": {"type": "beam"}})

    assert all(module.training for module in model.modules())
    assert all(weight.requires_grad and weight.grad is not None for weight in model.parameters())
    assert all(weight.equal(before[name]) for name, weight in model.state_dict().items())
    assert (model.dtype, tokenizer.backend_tokenizer.truncation["max_length"]) == (torch.double, 3)
    assert not any("changed" in warning for warning in assert_runs(engine, model).warnings)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_later_training_is_reported_and_adding_it_again_takes_it_up(family):
    engine, model = Engine("cpu"), tiny.build(family)
    model.lm_head.weight.data += 1e-5  # no longer bfloat16, so nothing is packed
    engine.add_model("mine", model, tiny.tokenizer())
    first = assert_runs(engine, model)
    for weight in model.parameters():
        weight.data.mul_(1.5)
    stale = engine.run(RECIPE)
    assert stale.choices[0].logprob == pytest.approx(first.choices[0].logprob, abs=1e-5)
    assert "has changed since" in stale.warnings[-1]
    engine.add_model("mine", model, tiny.tokenizer())
    assert not any("changed" in warning for warning in assert_runs(engine, model).warnings)


def test_the_users_model_is_not_kept_alive():
    engine, model = Engine("cpu"), tiny.build("gpt2")
    engine.add_model("mine", model, tiny.tokenizer())
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None
    assert_runs(engine, tiny.build("gpt2"))


def steered(model):
    model.model.layers[0].register_forward_hook(lambda module, given, output: output + 0.5)


def without_a_norm(model):
    model.model.norm = torch.nn.Identity()


def rescaled(model):
    model.model.layers[1].self_attn.scaling = 3.0


@pytest.mark.parametrize("change", [steered, without_a_norm, rescaled])
def test_a_modified_model_runs_by_its_own_forward_pass(change):
    engine, model = Engine("cpu"), tiny.build()
    change(model)
    assert engine.add_model("mine", model, tiny.tokenizer()).path == "path by path"
    trace = assert_runs(engine, model, strategy={"type": "beam", "beams": 2})
    assert "own forward pass" in trace.warnings[0]


def stretched(model):
    model.model.rotary_emb.inv_freq /= 4


@pytest.mark.parametrize("change", [steered, without_a_norm, rescaled, stretched])
def test_a_later_modification_is_reported(change):
    engine, model = Engine("cpu"), tiny.build()
    engine.add_model("mine", model, tiny.tokenizer())
    model.train()(torch.tensor([[3, 4]]), output_hidden_states=True)
    assert engine.plan(RECIPE).warnings == ()
    change(model)
    assert "has changed since" in engine.plan(RECIPE).warnings[0]


def test_a_folder_may_be_given_as_a_path(tmp_path):
    engine, name = Engine("cpu"), tiny.save(tmp_path)
    assert (
        engine.load(tmp_path).name == engine.run(RECIPE | {"model": tmp_path}).recipe.model == name
    )


def test_what_is_no_model_is_refused_by_name():
    model, tokenizer, engine = tiny.build(), tiny.tokenizer(), Engine("cpu")
    engine.add_model("mine", model, tokenizer)
    for said, call in {
        "got LlamaModel": lambda: engine.add_model("a", model.model, tokenizer),
        "AutoModelForCausalLM": lambda: engine.add_model("a", tokenizer, model),
        "Expected a transformers tokenizer": lambda: engine.add_model("a", model, "gpt2"),
        "Engine.add_model": lambda: Engine(models=[model]),
        "add_model again": lambda: engine.reload("mine"),
        "save_pretrained": lambda: RemoteEngine(None).add_model("a", model, tokenizer),
    }.items():
        with pytest.raises(DecodingError, match=said):
            call()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_folder_that_is_saved_again_is_read_again(tmp_path, family):
    engine, folder = Engine("cpu"), tiny.save(tmp_path, family)
    assert_runs(engine, tiny.build(family), model=folder)
    old = weakref.ref(engine.registry.model(folder))
    tiny.build(family, seed=1).save_pretrained(folder)
    assert assert_runs(engine, tiny.build(family, seed=1), model=folder).reused_tokens == 0
    gc.collect()
    assert old() is None


def test_other_files_or_a_deleted_folder_cause_no_reload_and_reload_does(tmp_path):
    engine, folder = Engine("cpu"), tiny.save(tmp_path / "model")
    first = engine.registry.model(folder)
    (tmp_path / "model" / "trainer_state.json").write_text("{}")
    assert engine.registry.model(folder) is first
    engine.reload(folder)
    assert engine.registry.model(folder) is not first
    shutil.rmtree(folder)
    assert_runs(engine, tiny.build(), model=folder)

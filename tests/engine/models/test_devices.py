"""The same checks on each device and dtype."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from engine import DecodingError, Engine
from tests import tiny
from tests.engine.models import oracle
from tests.engine.models.oracle import TOLERANCE

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


def on_gpu(device, dtype):
    absent = pytest.mark.skipif(not PRESENT[device], reason=f"there is no {device} device")
    return pytest.param(device, dtype, marks=[pytest.mark.gpu, absent])


everywhere = pytest.mark.parametrize(
    ("device", "dtype"),
    [
        *(("cpu", dtype) for dtype in TOLERANCE),
        *(on_gpu("cuda", dtype) for dtype in TOLERANCE),
        *(on_gpu("mps", dtype) for dtype in ("float32", "float16")),
    ],
)


@everywhere
@pytest.mark.parametrize(
    ("family", "config", "path"),
    [
        ("mistral", {"sliding_window": 3}, "fast"),
        ("qwen3", {}, "fast"),
        ("gpt2", {}, "reference"),
        ("bloom", {}, "path by path"),
    ],
    ids=["mistral", "qwen3", "gpt2", "bloom"],
)
def test_every_node_scores_as_its_own_path(tmp_path, device, dtype, family, config, path):
    folder = tiny.save(tmp_path, family, **config)
    model = oracle.load(folder, device, dtype)
    assert (model.info.device, model.info.dtype, model.info.path) == (device, dtype, path)
    oracle.assert_scores_trees(model, folder, TOLERANCE[dtype])


@everywhere
def test_a_run_on_a_reused_prompt_has_the_models_logits(tiny_model, recipe, device, dtype):
    engine, rows, source = Engine(device, dtype), {}, oracle.plain(tiny_model)
    assert [each.finish for each in engine.compare([recipe(), recipe(seed=2)])] == ["length"] * 2
    trace = engine.run(recipe(), rows)
    assert trace.reused_tokens > 0
    assert len(rows) == 12
    for position, row in rows.items():
        expected = oracle.alone(source, trace.prompt_tokens + trace.tokens[:position])[0]
        oracle.assert_close(row, expected, TOLERANCE[dtype])


@pytest.mark.parametrize(("device", "dtype"), [on_gpu("cuda", None), on_gpu("mps", None)])
def test_a_small_model_has_float32_logits_on_a_gpu_by_default(tmp_path, recipe, device, dtype):
    folder, rows = tiny.save(tmp_path, "gpt2"), {}
    trace = Engine(device, dtype).run(recipe(model=folder), rows)
    assert (trace.model.device, trace.model.dtype) == (device, "float32")
    oracle.assert_close(rows[0], oracle.alone(oracle.plain(folder), trace.prompt_tokens)[0], 1e-4)


@pytest.mark.parametrize(("device", "dtype"), [on_gpu("cuda", "bfloat16")])
@pytest.mark.parametrize("fast", [True, False])
def test_attention_does_not_go_to_cudnn(tmp_path, recipe, device, dtype, fast):
    engine, folder = Engine(device, dtype, fast=fast), tiny.save(tmp_path, head_dim=64)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        engine.compare([recipe(model=folder), recipe(model=folder, seed=2)])
    attention = {event.name for event in profile.events() if "attention" in event.name}
    assert attention
    assert not [name for name in attention if "cudnn" in name]


@pytest.mark.parametrize(("device", "dtype"), [on_gpu("mps", "float32")])
def test_models_load_while_other_threads_run_passes(tmp_path, recipe, device, dtype):
    engine, folders = Engine(device, dtype), [tiny.save(tmp_path / str(n)) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        traces = list(pool.map(lambda name: engine.run(recipe(model=name, max_tokens=64)), folders))
    assert len({trace.text for trace in traces}) == 1


@pytest.mark.parametrize("given", [{"device": "cuda:99"}, {"device": "tpu"}, {"dtype": "int8"}])
def test_a_wrong_device_or_dtype_is_refused_at_once(given):
    with pytest.raises(DecodingError, match="Choose from: auto") as caught:
        Engine(**given)
    assert [caught.value.field] == list(given)

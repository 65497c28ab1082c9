"""The choice of a device, and the same checks on each device and dtype."""

import pytest
import torch

from engine import DecodingError, Engine
from engine.models.devices import pick_device, pick_dtype
from tests import tiny
from tests.engine.models import oracle

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
TOLERANCE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}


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


@pytest.mark.parametrize(
    ("cuda", "mps", "bfloat16", "expected"),
    [
        (True, True, True, ("cuda", torch.bfloat16)),
        (True, False, False, ("cuda", torch.float16)),
        (False, True, False, ("mps", torch.float16)),
        (False, False, False, ("cpu", torch.float32)),
    ],
)
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, bfloat16, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat16)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    device = pick_device(None)
    assert (device.type, pick_dtype("auto", device)) == expected


@pytest.mark.parametrize("given", [{"device": "cuda:99"}, {"device": "tpu"}, {"dtype": "int8"}])
def test_a_wrong_device_or_dtype_is_refused_at_once(given):
    with pytest.raises(DecodingError, match="Choose from: auto") as caught:
        Engine(**given)
    assert [caught.value.field] == list(given)

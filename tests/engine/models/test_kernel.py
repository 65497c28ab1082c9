import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from engine.models.backends import kernel
from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle

pytestmark = pytest.mark.skipif(kernel.library() is None, reason="the kernel cannot be built here")


FLAGS = {"native": [], "avx2": ["-mno-avx512f"], "sse": ["-mno-avx"]}


@pytest.fixture(params=FLAGS.values(), ids=FLAGS)
def each_width(request, monkeypatch):
    if request.param and platform.machine() != "x86_64":
        pytest.skip("these flags are x86's")
    built = kernel.load(["cc", *request.param])
    assert built is not None
    monkeypatch.setattr(kernel, "library", lambda: built)


def test_products_of_any_shape_equal_torchs(each_width):
    torch.manual_seed(0)
    for rows in [0, *range(1, 36), 96, 97, 129, 300]:
        outputs, inputs = torch.randint(1, 100, (2,)).tolist()
        weight, bias = torch.randn(outputs, inputs).bfloat16(), torch.randn(outputs)
        x = torch.randn(rows, inputs)
        expected = x.double() @ weight.double().T + bias
        torch.testing.assert_close(
            kernel.Packed(weight, bias)(x), expected.float(), atol=1e-4, rtol=0
        )


def test_no_bit_of_an_input_is_lost(each_width):
    x = torch.randn(40, 70, generator=torch.Generator().manual_seed(0)) * torch.logspace(-9, 9, 70)
    assert torch.equal(kernel.Packed(torch.eye(70), None)(x), x)


@pytest.mark.parametrize(
    ("heads", "size", "window"), [(6, 64, None), (7, 40, 70), (2, 128, None), (1, 6, 9)]
)
def test_real_head_shapes_over_a_long_path(each_width, tmp_path, heads, size, window):
    shape = {"num_attention_heads": heads, "num_key_value_heads": 1, "head_dim": size}
    if window:
        shape |= {"use_sliding_window": True, "sliding_window": window, "max_window_layers": 0}
    folder = tiny.save(tmp_path, "qwen3", **shape)
    model, tokens = oracle.load(folder), np.random.default_rng(0).integers(3, 300, 150).tolist()
    assert model.info.weights == "packed bfloat16"
    tree = Tree(model)
    [scores] = model.forward([Request(tree, tree.extend(tokens, None), logits=1)])
    oracle.assert_close(scores.logits[0], oracle.alone(oracle.plain(folder), tokens)[0], 1e-4)


def test_a_gate_of_any_width_keeps_its_bias(each_width, tmp_path):
    folder = tiny.save(tmp_path, intermediate_size=19, mlp_bias=True)
    oracle.assert_scores_trees(oracle.load(folder), folder)


def test_a_node_gets_the_same_bits_in_any_pass(each_width, tiny_model):
    model, tokens = oracle.load(tiny_model), list(range(10, 80))
    together, apart = Tree(model), Tree(model)
    crowd = together.extend(range(100, 130), None)
    [scores] = model.forward([Request(together, crowd + together.extend(tokens, None), logits=70)])
    alone = [
        model.forward([Request(apart, [node])])[0].logits for node in apart.extend(tokens, None)
    ]
    np.testing.assert_array_equal(scores.logits, np.concatenate(alone))


def logits_of(model):
    tree = Tree(model)
    text = tree.extend(range(10, 80), None)
    leaves = [tree.add(token, text[token % 70]) for token in range(100, 120)]
    return model.forward([Request(tree, text + leaves)])[0].logits


def test_any_number_of_threads_and_callers_give_the_same_bits(tiny_model, monkeypatch):
    model = oracle.load(tiny_model)
    expected = logits_of(model)
    for threads in (2, 7, 3, 1):
        monkeypatch.setattr(kernel, "threads", lambda threads=threads: threads)
        with ThreadPoolExecutor(3) as callers:
            for logits in callers.map(logits_of, [model] * 30):
                np.testing.assert_array_equal(logits, expected)


@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_process_starts_threads_of_its_own(tiny_model, monkeypatch):
    monkeypatch.setattr(kernel, "threads", lambda: 3)
    model = oracle.load(tiny_model)
    expected = logits_of(model)
    if not (child := os.fork()):
        try:
            os._exit(0 if np.array_equal(logits_of(model), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
def test_a_containers_quota_bounds_the_threads(pytestconfig):
    script = """
import builtins, io, os, torch
from unittest.mock import patch
from engine.models.backends import kernel

quota, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists
def fake_open(path, *args, **options):
    return io.StringIO("100000 100000") if path == quota else real_open(path, *args, **options)

torch.set_num_threads(16)
with patch("builtins.open", fake_open), patch("os.path.exists", lambda p: p == quota or exists(p)):
    print(kernel.threads())
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath) == b"1\n"
    )


@pytest.mark.parametrize(("size", "count"), [(1, 1), (7, 7), (100, 5), (8192, 64)])
def test_the_likeliest_tokens_are_torchs(tiny_model, size, count):
    logits = torch.randn(3, size, generator=torch.Generator().manual_seed(size)) * 5 - 40
    places, probs = oracle.load(tiny_model).likeliest(logits, count)
    expected = logits.double().softmax(1).topk(count)
    assert places.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(probs, expected.values, rtol=1e-5)

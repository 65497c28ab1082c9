import platform

import numpy as np
import pytest
import torch

from engine.models.backends import kernel
from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle

pytestmark = pytest.mark.skipif(kernel.library() is None, reason="the kernel cannot be built here")


@pytest.fixture(params=[[], ["-mno-avx512f"], ["-mno-avx"]], ids=["native", "avx2", "sse"])
def each_width(request, monkeypatch):
    if request.param and platform.machine() != "x86_64":
        pytest.skip("these flags are x86's")
    built = kernel.load(["cc", *request.param])
    assert built is not None
    monkeypatch.setattr(kernel, "library", lambda: built)


def test_products_of_any_shape_equal_torchs(each_width):
    torch.manual_seed(0)
    for rows in [0, *range(1, 27), 96, 97, 200]:
        outputs, inputs = torch.randint(1, 100, (2,)).tolist()
        weight, bias = torch.randn(outputs, inputs).bfloat16(), torch.randn(outputs)
        x = torch.randn(rows, inputs)
        expected = x.double() @ weight.double().T + bias
        torch.testing.assert_close(
            kernel.Packed(weight, bias)(x), expected.float(), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize(("heads", "size"), [(6, 64), (7, 40), (2, 128)])
def test_real_head_shapes_over_a_long_path(each_width, tmp_path, heads, size):
    shape = {"num_attention_heads": heads, "num_key_value_heads": 1, "head_dim": size}
    folder = tiny.save(tmp_path, "qwen3", **shape)
    model, tokens = oracle.load(folder), np.random.default_rng(0).integers(3, 300, 150).tolist()
    assert model.info.weights == "packed bfloat16"
    tree = Tree(model)
    [scores] = model.forward([Request(tree, tree.extend(tokens, None), logits=1)])
    oracle.assert_close(scores.logits[0], oracle.alone(oracle.plain(folder), tokens)[0], 1e-4)


def test_a_node_gets_the_same_bits_in_any_pass(tiny_model):
    model, tokens = oracle.load(tiny_model), list(range(10, 80))
    together, apart = Tree(model), Tree(model)
    crowd = together.extend(range(100, 130), None)
    [scores] = model.forward([Request(together, crowd + together.extend(tokens, None), logits=70)])
    alone = [
        model.forward([Request(apart, [node])])[0].logits for node in apart.extend(tokens, None)
    ]
    np.testing.assert_array_equal(scores.logits, np.concatenate(alone))


def test_no_compiler_means_no_kernel():
    assert kernel.load(["no-such-compiler"]) is None

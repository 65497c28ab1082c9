import math
import subprocess
import sys

import numpy as np
import pytest

from engine.models.backends import compiler
from engine.samplers import exponential
from engine.samplers.maths import Weights, ranked


@pytest.mark.parametrize("width", [511, 512, 1500, 5000])
@pytest.mark.parametrize("removed", [0, 0.5, 0.999])
def test_the_best_of_a_wide_row_equal_a_stable_sort(width, removed):
    rng = np.random.default_rng(width)
    scores = np.where(rng.random(width) < removed, -np.inf, rng.normal(size=width).round(1))
    scores[-1] = 9  # beyond the last whole group
    order = [i for i in np.argsort(-scores, kind="stable") if scores[i] > -np.inf]
    for count in (1, 3, 40, 512, 513, width):
        assert ranked(scores, count).tolist() == order[:count]


@pytest.mark.parametrize("spread", [1e-9, 1, 30, 1000, 1e99])
def test_weights_are_the_exponentials_and_their_sums(spread):
    logits = np.random.default_rng(0).normal(0, spread, 1003)
    found, shifted = Weights(logits), (logits - logits.max()).tolist()
    values = [math.exp(x) for x in shifted]
    np.testing.assert_allclose(found.values, values, rtol=1e-15, atol=1e-307)
    assert found.values.max() == 1
    assert found.total == pytest.approx(math.fsum(values), rel=1e-13)
    assert found.moment == pytest.approx(math.fsum(np.multiply(values, shifted)), rel=1e-13)


def test_the_compiled_exponential_has_the_bits_of_the_numpy_one():
    if (kernel := compiler.library()) is None:
        pytest.skip("there is no C compiler")
    x = -np.abs(np.random.default_rng(0).normal(0, [[1e-3], [10], [400]], (3, 50_001))).ravel()
    x[:3] = 0, -1e100, -np.inf
    for compiled, plain in zip(
        compiler.weigh(kernel, x, 0), exponential.in_numpy(x, 0), strict=True
    ):
        assert compiled.tobytes() == plain.tobytes()
    assert not exponential.offer(lambda x, top: (np.exp(x - top), exponential.in_numpy(x, top)[1]))


def test_the_last_bits_do_not_depend_on_whether_the_kernel_has_been_built(pytestconfig):
    script = """
import numpy as np
from engine import apply_chain
from engine.models.backends import compiler

def probs():
    logits = np.random.default_rng(0).normal(0, 4, 50_000)
    return apply_chain([{"type": "temperature"}], logits).probs.tobytes()

before = probs()
compiler.library()
print(before == probs())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    assert printed.strip() == b"True"

import numpy as np
import pytest

from engine.models import compiler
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
def test_the_kernels_weights_are_numpys(spread):
    if compiler.library() is None:
        pytest.skip("there is no C compiler")
    logits = np.random.default_rng(0).normal(0, spread, 1003)
    found, shifted = Weights(logits), logits - logits.max()
    np.testing.assert_allclose(found.values, np.exp(shifted), rtol=1e-15, atol=1e-307)
    assert found.values.max() == 1
    assert found.total == pytest.approx(np.exp(shifted).sum(), rel=1e-13)
    assert found.moment == pytest.approx(np.exp(shifted) @ shifted, rel=1e-13)

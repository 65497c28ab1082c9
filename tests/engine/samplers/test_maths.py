import numpy as np
import pytest

from engine.samplers.maths import ranked


@pytest.mark.parametrize("width", [511, 512, 1500, 5000])
@pytest.mark.parametrize("removed", [0, 0.5, 0.999])
def test_the_best_of_a_wide_row_equal_a_stable_sort(width, removed):
    rng = np.random.default_rng(width)
    scores = np.where(rng.random(width) < removed, -np.inf, rng.normal(size=width).round(1))
    scores[-1] = 9  # beyond the last whole group
    order = [i for i in np.argsort(-scores, kind="stable") if scores[i] > -np.inf]
    for count in (1, 3, 40, 512, 513, width):
        assert ranked(scores, count).tolist() == order[:count]

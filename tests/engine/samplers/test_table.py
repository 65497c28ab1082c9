import numpy as np
import pytest
from scipy import special, stats

from engine import apply_chain
from engine.samplers import percent, tabulate

LOGITS = np.random.default_rng(0).normal(size=200) * 2
ORDER = np.argsort(-LOGITS).tolist()


def test_columns_hold_the_whole_distribution():
    chain = [{"type": "temperature", "value": 2}, {"type": "top_k", "k": 30}]
    table = tabulate(apply_chain(chain, LOGITS), also=[ORDER[50], None], rows=5)
    assert table.tokens == (*ORDER[:5], ORDER[50])
    assert table.ranks == (1, 2, 3, 4, 5, 51)
    assert [column.label for column in table.columns] == ["Model", "Temperature 2", "Top-k 30"]
    cut = np.where(LOGITS[ORDER[29]] <= LOGITS, LOGITS / 2, -np.inf)
    for column, logits in zip(table.columns, [LOGITS, LOGITS / 2, cut], strict=True):
        probs = special.softmax(logits)
        assert column.probs == pytest.approx(probs[list(table.tokens)])
        assert column.tail == pytest.approx(np.delete(probs, table.tokens).sum())
        assert column.entropy == pytest.approx(stats.entropy(probs, base=2))
        assert column.kept == np.count_nonzero(probs)
    assert table.columns[-1].logits[-1] is None


def test_a_token_that_a_stage_lifts_gets_a_row():
    chain = [{"type": "logit_bias", "bias": [{"id": ORDER[-1], "shift": 100}]}]
    table = tabulate(apply_chain(chain, LOGITS))
    assert (table.tokens[-1], table.ranks[-1]) == (ORDER[-1], 200)


def test_an_empty_tail_is_exactly_zero():
    assert tabulate(apply_chain([{"type": "top_k", "k": 4}], LOGITS)).columns[-1].tail == 0


@pytest.mark.parametrize(
    ("probability", "text"),
    [
        (0, "0%"),
        (1, "100%"),
        (0.99999, ">99.9%"),
        (0.256, "25.6%"),
        (1e-9, "<0.000001%"),
        (3.4e-6, "0.00034%"),
        (9.99e-6, "0.0010%"),
        (2e-8, "0.0000020%"),
        (0.00999, "1.0%"),
    ],
)
def test_percent_never_rounds_to_nothing_or_everything(probability, text):
    assert percent(probability) == text

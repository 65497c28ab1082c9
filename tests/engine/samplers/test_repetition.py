"""DRY against brute force, and its breakers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import apply_chain
from engine.samplers.repetition import Penalties


def brute_force(window, breaker, token, allowed):
    """The penalty on `token`, straight from the definition, at multiplier 0.5 and base 2."""
    repeats = [
        length
        for end, follower in enumerate(window)
        for length in range(1, end + 1)
        if follower == token
        and window[end - length : end] == window[-length:]
        and breaker not in window[-length:]
    ]
    longest = max(repeats, default=0)
    return 0.5 * 2 ** (longest - allowed) if longest >= allowed and token != breaker else 0


def penalties(vocabulary, tokens, **fields):
    chain = [{"type": "dry", "multiplier": 0.5, "base": 2, **fields}]
    logits = np.zeros(len(vocabulary))
    return -apply_chain(chain, logits, tokens[:5], tokens[5:], tokenizer=vocabulary).logits


@given(
    text=st.text("ab", max_size=30) | st.text("ab:", max_size=30),
    allowed=st.integers(1, 4),
    window=st.none() | st.integers(1, 20),
)
def test_dry_equals_brute_force(vocabulary, text, allowed, window):
    tokens, breaker = [vocabulary.find(char) for char in text], vocabulary.find(":")
    seen = tokens[-window:] if window else tokens
    expected = [brute_force(seen, breaker, token, allowed) for token in range(len(vocabulary))]
    assert penalties(vocabulary, tokens, allowed_length=allowed, window=window).tolist() == expected


@pytest.mark.parametrize(("breakers", "penalty"), [([], 2), (["xy"], 0.5), (["yx"], 2), (["b"], 0)])
def test_a_breaker_may_span_tokens(vocabulary, breakers, penalty):
    tokens = [vocabulary.find(char) for char in "xyabc-xyab"]
    assert penalties(vocabulary, tokens, breakers=breakers)[vocabulary.find("c")] == penalty


def test_a_token_that_contains_a_breaker_is_exempt(vocabulary):
    a, b, the = map(vocabulary.find, ["a", "b", " the"])
    assert penalties(vocabulary, [a, b, the, a, b], breakers=[])[the] == 0.5
    assert penalties(vocabulary, [a, b, the, a, b], breakers=["h"])[the] == 0


def test_a_very_long_repeat_does_not_overflow(vocabulary):
    assert penalties(vocabulary, [9] * 1500, breakers=[])[9] == 0.5 * 2.0**127


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"repetition": 1.2}, "Penalties 1.2"),
        ({"frequency": 0.5}, "Frequency penalty 0.5"),
        ({"presence": -1}, "Presence penalty -1"),
        ({"repetition": 1.1, "presence": 2}, "Penalties (repetition 1.1, presence 2)"),
    ],
)
def test_the_label_names_the_penalties_that_are_on(fields, label):
    assert Penalties(**fields).label == label

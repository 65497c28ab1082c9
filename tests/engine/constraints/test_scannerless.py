"""The Earley parser's masks and bytes, against the automaton of the same language as a regex."""

import random

import numpy as np
import pytest

from engine.constraints import Constraint, scannerless
from engine.vocabulary import Vocabulary
from tests.engine.constraints.grammars import languages

SAME = [
    ('root ::= [^"\\n]{1,6} "\\"" root?', r'([^"\n]{1,6}")+'),
    ('root ::= ("é" | "五" | [😀-😏] | " the") root | "."', r"(é|五|[😀-😏]| the)*\."),
    ('root ::= word (" " word)*\nword ::= [a-zа-я\\u0800-\\uFFFF]+', None),  # noqa: RUF001
]


class Pieces(Vocabulary):
    """Every byte, and seeded slices of text, which begin and end inside characters too."""

    def __init__(self):
        chance, text = random.Random(0), ' the é五😀😉😐"да.\ud7ff\ue000\U0010ffffé"\n'.encode()
        starts = [chance.randrange(len(text)) for _ in range(400)]
        slices = {text[start : start + chance.randint(2, 7)] for start in starts}
        invalid = [b"\xed\xa0", b"a\xc0\x80", b"\xf4\x90", b"\xe0\x80"]
        self.data = [
            b"<end>",
            b"",
            *(bytes([byte]) for byte in range(256)),
            *sorted(slices),
            *invalid,
        ]
        self.special = frozenset([0])


@pytest.mark.parametrize(("grammar", "pattern"), SAME)
@pytest.mark.parametrize("forgetful", [False, True])
def test_every_mask_equals_outlines_cores(grammar, pattern, forgetful, monkeypatch):
    if forgetful:
        monkeypatch.setattr(scannerless, "_KEPT_WORK", -(10**9))
    word = r"[a-z\u0430-\u044f\u0800-\uffff]+"
    rule = {"type": "regex", "pattern": pattern or f"{word}( {word})*"}
    oracle, vocabulary = Constraint.parse(rule).compiled().language, Pieces()
    chance, (ours, _) = random.Random(1), languages(grammar, "gbnf")
    for language in ours:
        output = []
        for _ in range(150):
            data, allowed = vocabulary.written(output), oracle.next_tokens(vocabulary, output)
            assert np.array_equal(language.next_tokens(vocabulary, output), allowed), data
            assert language.may_stop(data) == oracle.may_stop(data)
            assert language.expected(data) == oracle.expected(data)
            for more in chance.sample(vocabulary.texts, 10):
                assert language.read(data + more) == oracle.read(data + more), data + more
            goes_on = allowed.any() and chance.random() < 0.9
            output = [*output, chance.choice(np.flatnonzero(allowed).tolist())] if goes_on else []

"""Masks for an output whose first token begins with bytes that are no part of the text."""

import functools
from weakref import WeakKeyDictionary

import numpy as np

from engine.constraints.language import Language
from engine.samplers.maths import BoolArray
from engine.samplers.stage import Context
from engine.vocabulary import Vocabulary

_FIRST: WeakKeyDictionary[Language, tuple[tuple[Vocabulary, bytes], BoolArray]] = (
    WeakKeyDictionary()
)


def text_tokens(at: Context, vocabulary: Vocabulary) -> tuple[int, ...]:
    """Tokens that spell the text so far, and nothing else."""
    if not (at.lead and at.output):
        return at.output
    first = _respelled(vocabulary, at.lead).get(at.output[0], at.output[:1])
    return (*first, *at.output[1:])


def first_tokens(language: Language, vocabulary: Vocabulary, lead: bytes) -> BoolArray:
    """For each id, whether it may come first. One that begins with `lead` is judged by its rest."""
    key, allowed = _FIRST.get(language, (None, None))
    if key != (vocabulary, lead) or allowed is None:
        whole = language.next_tokens(vocabulary, ())
        allowed = np.array(whole)
        allowed[vocabulary.beginning_with(lead)] = False
        for token, rest in _respelled(vocabulary, lead).items():
            if not rest or whole[rest[0]]:
                text = vocabulary.written(rest)
                allowed[token] = len(rest) < 2 or language.read(text) == len(text)
        _FIRST[language] = (vocabulary, lead), allowed
    return allowed


@functools.lru_cache(8)
def _respelled(vocabulary: Vocabulary, lead: bytes) -> dict[int, tuple[int, ...]]:
    """For each token that begins with `lead`, other tokens that spell its rest."""
    rests = {
        token: vocabulary.texts[token][len(lead) :] for token in vocabulary.beginning_with(lead)
    }
    spelled = {token: vocabulary.any_spelling(rest) for token, rest in rests.items()}
    return {token: tokens for token, tokens in spelled.items() if tokens is not None}

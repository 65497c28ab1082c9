"""Compiling with llguidance."""

import random
from typing import Any

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

_WALKS, _WALK_BYTES = 8, 48


def matcher_of(tokenizer: LLTokenizer, whole: str) -> LLMatcher:
    """A schema is wide only as far as its text is long, so it may be wider than other grammars."""
    wider = 25 if whole.startswith("start: %json") else 1
    limits = LLParserLimits(
        max_items_in_row=2000 * wider, step_max_items=50_000 * wider, verbose_errors=False
    )
    return LLMatcher(tokenizer, whole, log_level=0, limits=limits)


def grammar(text: str, gbnf: bool = False) -> dict[str, Any]:
    """The arguments of a `Parser`. Only released programs still ask for llguidance's `gbnf`."""
    if gbnf:
        from llguidance.gbnf_to_lark import gbnf_to_lark

        text = gbnf_to_lark(text)
    # Forced text would narrow the mask to one tokenisation. It goes last to keep line numbers.
    whole = text + '\n%llguidance {"no_forcing": true}\n'
    matcher = matcher_of(LLTokenizer("byte"), whole)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise ValueError(matcher.get_error())
    # llguidance finds that a grammar is past its limits only when a text gets there. Try a few.
    chance = random.Random(0)
    for _ in range(_WALKS):
        walker = matcher.deep_copy()
        for _ in range(_WALK_BYTES):
            allowed = [byte for byte, on in enumerate(walker.compute_logit_bias()[:255]) if on]
            # Punctuation ends a string or a value, and so gets further than letters do.
            marks = [byte for byte in allowed if byte in b'"{}[](),:;<>=']
            if not allowed or not walker.consume_token(chance.choice(marks * 16 + allowed)):
                break
        if walker.is_error() and not walker.get_error().startswith("NoExtension"):
            raise ValueError(walker.get_error())
    return {"lark": text, "whole": whole, "warnings": matcher.get_grammar_warnings()}

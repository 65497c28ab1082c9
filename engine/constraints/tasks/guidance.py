"""Compiling with llguidance."""

import random
from typing import Any

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

_WALKS, _WALK_BYTES = 8, 48


def grammar(text: str, gbnf: bool = False) -> dict[str, Any]:
    """The arguments of a `Parser`. Only released programs still ask for llguidance's `gbnf`."""
    if gbnf:
        from llguidance.gbnf_to_lark import gbnf_to_lark

        text = gbnf_to_lark(text)
    # Forced text would narrow the mask to one tokenisation. It goes last to keep line numbers.
    whole = text + '\n%llguidance {"no_forcing": true}\n'
    limits = LLParserLimits(verbose_errors=False)
    matcher = LLMatcher(LLTokenizer("byte"), whole, log_level=0, limits=limits)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise ValueError(matcher.get_error())
    # llguidance finds that a grammar is too wide only when a text gets there, so try a few.
    chance = random.Random(0)
    for _ in range(_WALKS):
        walker = matcher.deep_copy()
        for _ in range(_WALK_BYTES):
            allowed = [byte for byte, on in enumerate(walker.compute_logit_bias()[:255]) if on]
            # Punctuation ends a string or a value, and so gets further than letters do.
            marks = [byte for byte in allowed if byte in b'"{}[](),:;<>=']
            if not allowed or not walker.consume_token(chance.choice(marks * 16 + allowed)):
                break
        if walker.is_error() and "items" in walker.get_error():
            raise ValueError(walker.get_error())
    return {"lark": text, "whole": whole, "warnings": matcher.get_grammar_warnings()}

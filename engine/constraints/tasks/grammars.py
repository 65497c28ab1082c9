"""Compiling a grammar, and checking a text against one."""

from typing import Any


def grammar(text: str, gbnf: bool = False) -> dict[str, Any]:
    """The grammar in Lark's syntax, once llguidance has compiled it and taken a first step."""
    from llguidance import LLMatcher, LLParserLimits, LLTokenizer
    from llguidance.gbnf_to_lark import gbnf_to_lark

    lark = gbnf_to_lark(text) if gbnf else text
    # Forced text would narrow the mask to one tokenisation. It goes last to keep line numbers.
    whole = lark + '\n%llguidance {"no_forcing": true}\n'
    limits = LLParserLimits(verbose_errors=False)
    matcher = LLMatcher(LLTokenizer("byte"), whole, log_level=0, limits=limits)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise ValueError(matcher.get_error())
    return {"lark": lark, "whole": whole, "warnings": matcher.get_grammar_warnings()}


def by_lark(texts: list[str], text: str) -> list[str]:
    import lark

    parser = lark.Lark(text, lexer="dynamic_complete", ambiguity="forest")

    def fault(text: str) -> str:
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return "the grammar does not derive it"
        return ""

    return [fault(each) for each in texts]

"""The work that input can make unbounded, as a script for a process of its own.

outlines-core aborts its process when memory runs out, and a validator can backtrack for ever.
It reads one JSON request and writes one JSON reply. It imports no other part of the engine, and
each library only when it is needed, so that it starts in a few hundredths of a second.
"""

import contextlib
import errno
import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

_LEAD, _END = 256, 257


def automaton(most: int, pattern: str = "", schema: Any = None) -> dict[str, Any]:
    """The byte automaton: for each state from 1 on, runs of (first byte, last byte, target)."""
    from outlines_core import Index, Vocabulary
    from outlines_core.json_schema import build_regex_from_schema

    if schema is not None:
        pattern = build_regex_from_schema(json.dumps(schema), "[ ]?")
        pattern = pattern.replace("[eE][+-]", "[eE][+-]?")  # JSON does not demand the sign
    tokens = {bytes([byte]): [byte] for byte in range(256)} | {b"in": [_LEAD]}
    # As it is typed, a pattern loses transitions after a match, and all but the first alternative
    # that matches. With \z nothing matches early. The empty alternative stops the search for a
    # later start, which takes exponential time, and the lead token steps past that empty match.
    index = Index(rf"in(?:{pattern})\z|", Vocabulary(_END, tokens))
    transitions = index.get_transitions()
    if len(transitions) > most:
        raise MemoryError
    order = [transitions[index.get_initial_state()].get(_LEAD)]
    numbers, edges = {order[0]: 1, None: 0}, []
    for state in order:
        targets, runs, byte = transitions.get(state, {}), [], 0
        for target, same in itertools.groupby(map(targets.get, range(256))):
            if target not in numbers:
                order.append(target)
                numbers[target] = len(order)
            runs.append((byte, (byte := byte + len(list(same))) - 1, numbers[target]))
        edges.append([run for run in runs if run[2]])
    finals = [numbers[state] for state in index.get_final_states() if state in numbers]
    return {"edges": edges, "finals": finals, "pattern": pattern}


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


def by_regex(texts: list[str], pattern: str) -> list[str]:
    import regex

    compiled = regex.compile(f"(?V1)(?-f){pattern}")
    return ["" if compiled.fullmatch(text) else "it does not match the pattern" for text in texts]


def by_schema(texts: list[str], schema: Any, draft: str) -> list[str]:
    from decimal import Decimal

    import jsonschema
    from referencing import Registry

    def exact(text: str) -> Any:
        """In binary floats 0.3 is no multiple of 0.1."""

        def number(digits: str) -> int | Decimal:
            value = Decimal(digits)
            return int(value) if abs(value.adjusted()) < 400 and value == int(value) else value

        return json.loads(text, parse_float=number, parse_constant=int)

    # With no registry of its own, jsonschema fetches a remote $ref.
    options = {"registry": Registry(), "format_checker": jsonschema.FormatChecker()}
    validator = getattr(jsonschema, draft)(exact(json.dumps(schema)), **options)

    def fault(text: str) -> str:
        try:
            value = exact(text)
        except ValueError:
            return "it is not JSON"
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return "" if error is None else f"at {error.json_path}, {error.message[:200]}"

    return [fault(text) for text in texts]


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


def main() -> None:
    request = json.load(sys.stdin)
    seconds, size = request.pop("limits")
    with contextlib.suppress(ImportError, ValueError, OSError):  # Windows, and macOS for memory
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))  # if the parent is killed
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
    tasks: list[Callable[..., Any]] = [automaton, grammar, by_regex, by_schema, by_lark]
    task = {each.__name__: each for each in tasks}[request.pop("task")]
    try:
        reply = {"result": task(**request)}
    except (MemoryError, RecursionError):
        sys.exit(1)
    except Exception as error:  # four libraries with no base class in common
        if getattr(error, "errno", None) == errno.ENOMEM or "failed to map" in str(error):
            sys.exit(1)
        reply = {"error": str(error)[:600]}
    sys.stdout.write(json.dumps(reply))


if __name__ == "__main__":
    main()

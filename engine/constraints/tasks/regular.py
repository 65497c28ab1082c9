"""Compiling with outlines-core, and checking a text against a pattern."""

import functools
import itertools
import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.constraints.terms import Term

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


def with_assertions(most: int, pasted: str) -> dict[str, Any]:
    """As `automaton`, for a user's pattern that has lookaheads or word boundaries."""
    from engine.constraints.lookaround import determinised
    from engine.constraints.pattern import translate

    found = determinised(_tree(pasted), functools.partial(automaton, most), most)
    return {**found, "pattern": translate(pasted)}


def as_terminal(most: int, pasted: str) -> dict[str, Any]:
    """The pattern as a `terminal` of llguidance's Lark, or the place of a `culprit` in its way."""
    from engine.constraints.intersections import Unwritable, terminal_of

    try:
        return {"terminal": terminal_of(_tree(pasted), functools.partial(automaton, most))}
    except Unwritable as error:
        return {"culprit": error.at}


def _tree(pasted: str) -> "Term":
    from engine.constraints.pattern import whole_text_parts
    from engine.constraints.quoting import source_of
    from engine.constraints.terms import tree_of

    return tree_of(whole_text_parts(source_of(pasted)))


def by_regex(texts: list[str], pattern: str, flags: str = "") -> list[str]:
    from engine.constraints.matching import compiled

    matches = compiled(pattern, flags).fullmatch
    return ["" if matches(text) else "it does not match the pattern" for text in texts]

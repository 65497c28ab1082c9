"""Compiling a grammar in GBNF or in Lark's syntax."""

import graphlib
from collections.abc import Callable, Container
from typing import Any

from engine.constraints.grammars.earley import TOP, Recognizer
from engine.constraints.grammars.expressions import GrammarError, Rules
from engine.constraints.grammars.gbnf import read_gbnf
from engine.constraints.grammars.network import OTHERWISE, Builder, Network, TooWide, reachable
from engine.constraints.grammars.whole import byte_automaton, dead_ends, explore

_PROBE = (300, 60_000)  # states and work, for a recursive grammar
_WHOLE = (4000, 500_000)  # for one that may have an automaton


def compile_grammar(text: str, syntax: str, most_edges: int, most_states: int) -> dict[str, Any]:
    """An `automaton` or a `parser`, or else a `fault` with its `kind` and its `offset`."""
    try:
        if syntax == "gbnf":
            return _compile(lambda _: read_gbnf(text), str, most_edges, most_states, gbnf=True)
        from engine.constraints.grammars.lark_rules import LarkGrammar

        grammar = LarkGrammar(text)
        return _compile(grammar.rules, grammar.label, most_edges, most_states, gbnf=False)
    except GrammarError as error:
        return {"fault": str(error), "kind": type(error).__name__, "offset": error.offset}


def _compile(
    read: Callable[[Container[str]], Rules],
    label: Callable[[str], str],
    most_edges: int,
    most_states: int,
    gbnf: bool,
) -> dict[str, Any]:
    giving_back: list[str] = []
    while True:
        rules = read(giving_back)
        try:
            network = Builder(rules, most_edges).network()
        except TooWide as error:
            raise TooWide(
                f"The grammar is too large: with its counts written out, {label(str(error))} "
                f"takes it past the limit of {most_edges:,} edges. Use smaller counts."
            ) from None
        recursive = _recursive(network, network.callees)
        recognizer = Recognizer(network)
        is_whole = explore(recognizer, *(_PROBE if recursive else _WHOLE))
        stuck = dead_ends(recognizer)
        # A text that cannot be finished ends up inside the terminal that is to blame.
        inside = {frame.rule for state in stuck[-1:] for _, frame, _ in state.items} - {TOP}
        greedy = {network.names[rule] for rule in inside if _is_greedy(network, rule)}
        if greedy <= {*giving_back}:
            break
        giving_back += sorted(greedy - {*giving_back})
    if recognizer.start in stuck:
        causes = " ".join(rules.warnings) or "No way through its rules comes to an end."
        raise GrammarError(f"No text can match it. {causes}")
    warnings = rules.warnings + [
        f"The terminal {label(name)} takes all that it can, so in Lark nothing could follow it. "
        'Here it may stop early, as with lexer="dynamic_complete".'
        for name in giving_back
    ]
    if gbnf and (left := _recursive(network, lambda r: [c for c, _ in network.first_calls(r)])):
        warnings.append(f"The rule {left} is recursive on the left, which llama.cpp refuses.")
    found = {"warnings": warnings, "recursive": bool(recursive)}
    if is_whole and not recursive and (automaton := byte_automaton(recognizer, most_states)):
        return {**found, "automaton": automaton}
    return {**found, "parser": {"network": vars(network), "sources": rules.sources}}


def _recursive(network: Network, callees: Callable[[int], Any]) -> str:
    """The name of a rule that leads back to itself, if there is one."""
    try:
        graphlib.TopologicalSorter(
            {rule: callees(rule) for rule in range(len(network.names))}
        ).prepare()
    except graphlib.CycleError as error:
        return str(network.names[min(error.args[1])])
    return ""


def _is_greedy(network: Network, rule: int) -> bool:
    nodes = reachable(
        [network.entries[rule]], lambda node: (edge[2] for edge in network.edges[node])
    )
    return any(edge[0] == OTHERWISE for node in nodes for edge in network.edges[node])

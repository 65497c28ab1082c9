"""Seeded random grammars, and a grammar's languages without a child process."""

import itertools

from engine.constraints import Automaton, Earley
from engine.constraints.tasks.grammars import compile_grammar

GBNF_ATOMS = ['"a"', '"b"', '"ab"', r'"\u00e9"', '"é\\x61"', "[ab]", "[^a]", "[a-é]", ".", '""']


def texts(letters, longest):
    lengths = range(longest + 1)
    return ["".join(each) for n in lengths for each in itertools.product(letters, repeat=n)]


def languages(text, syntax):
    """Its parser, its automaton if it has one, and its warnings. A refused grammar has none."""
    found = [compile_grammar(text, syntax, 200_000, most) for most in (0, 12_000)]
    if "fault" in found[0]:
        return [], [found[0]["fault"]]
    automata = [Automaton(**found[1]["automaton"])] if "automaton" in found[1] else []
    return [Earley(**found[0]["parser"]), *automata], found[0]["warnings"]


def random_gbnf(chance):
    names = ["root", "start", "Rule-2"][: chance.randint(1, 3)]

    def alternatives(depth, callable):
        return " | ".join(sequence(depth, callable) for _ in range(chance.choice([1, 1, 2, 3])))

    def sequence(depth, callable):
        return " ".join(element(depth, callable) for _ in range(chance.randint(1, 3)))

    def element(depth, callable):
        kind = chance.random()
        atom = chance.choice(GBNF_ATOMS[:-1] if kind < 0.95 else GBNF_ATOMS)
        if kind < 0.2 and depth:
            atom = f"({alternatives(depth - 1, callable)})"
        elif kind < 0.45 and callable:
            atom = chance.choice(callable)
        return atom + chance.choice([*[""] * 9, "*", "+", "?", "{2}", "{0,2}", "{1,}"])

    recursive = chance.random() < 0.6
    return "\n".join(
        f"{name} ::= {alternatives(2, names if recursive else names[number + 1 :])}"
        for number, name in enumerate(names)
    )


def random_regex(chance, depth=2):
    def piece():
        kind = chance.random()
        if kind < 0.12:
            return chance.choice([r"\b", "(?<!a)", "(?<=a)", "(?!b)", "(?=a)", "(?!ab)", "$", "^"])
        atom = chance.choice(["a", "a", "b", "b", " ", "[ab]", "[^a]", ".", r"\w", "(?i:A)"])
        if kind < 0.35 and depth:
            atom = f"(?:{random_regex(chance, depth - 1)})"
        return atom + chance.choice([*[""] * 8, "*", "+", "?", "*?", "+?", "??", "{,2}", "{1,2}?"])

    sizes = [chance.randint(1, 3) for _ in range(chance.choice([1, 1, 2]))]
    return "|".join("".join(piece() for _ in range(size)) for size in sizes)


def random_lark(chance):
    def alternative():
        atoms = ["A", "A", "B", "B", '"a"', '"b"', "start", "inner", "pair{A}", '(A | "ab")']
        signs = [*[""] * 8, "?", "*", "+", "~1..2"]
        count = chance.randint(1, 3)
        return " ".join(chance.choice(atoms) + chance.choice(signs) for _ in range(count))

    rules = [f"{name}: {alternative()} | {alternative()}" for name in ("start", "?inner.2")]
    terminals = [f"{name}: /{random_regex(chance, 1)}/" for name in ("A", "B.3")]
    ignored = chance.choice(["", '%ignore " "', "%ignore / +/"])
    return "\n".join([*rules, 'pair{x}: x "b" x', *terminals, ignored])

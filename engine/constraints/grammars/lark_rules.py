"""Reading a Lark grammar. Lark's own loader does it, and its terminals and rules are taken over.

The language is that of `Lark(text)` with its defaults: the Earley parser and the dynamic lexer.
There a priority only chooses among the parses of a text, so it changes nothing here.
"""

import re
from collections import defaultdict
from collections.abc import Container
from typing import Any

import lark
import regex
from lark.lexer import PatternStr
from lark.load_grammar import PackageResource, load_grammar, stdlib_loader
from lark.parsers.grammar_analysis import calculate_sets

from engine.constraints.grammars.expressions import (
    Choice,
    Expression,
    GrammarError,
    Reference,
    Repeat,
    Rules,
    Sequence,
)
from engine.constraints.grammars.pitfalls import pitfalls
from engine.constraints.grammars.terminals import Terminal

# A rule or a terminal, with the lines that continue it.
_DEFINITION = re.compile(r"^[ \t]*[?!]*(\w+)[^:\n]*:(.*(?:\n\s*\|.*)*)", re.MULTILINE)
_STRINGS = r'"(?:\\.|[^"\\\n])*"|//.*|/(?:\\.|[^/\\\n])+/'  # with the comments and the regexes


class NotLark(GrammarError):
    """Lark itself refuses the grammar."""


def bundled_only(base: Any, path: str) -> tuple[PackageResource, str]:
    """Lark's loader for `%import`, which must not read this machine's files."""
    try:
        if base is None or isinstance(base, PackageResource):
            return stdlib_loader(base, path)
    except OSError:
        pass
    raise lark.GrammarError(
        f"%import can name only Lark's own grammars, such as common, and not '{path[:-5]}'"
    )


class LarkGrammar:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            grammar, _ = load_grammar(text, "<string>", [bundled_only], False)
            terminals, self._rules, self._ignored = grammar.compile(["start"], set())
        except (lark.LarkError, regex.error) as error:
            raise self._plain(error) from None
        self._patterns = {each.name: each.pattern.to_regexp() for each in terminals}
        self._labels = {each.name: each.user_repr() for each in terminals}
        self._strings = {
            t.name: t.pattern.value for t in terminals if type(t.pattern) is PatternStr
        }
        defined = {*self._patterns, *(rule.origin.name for rule in self._rules)}
        if "start" not in defined:
            raise NotLark("The grammar has no rule named start, which is where Lark starts.")
        for symbol in (symbol for rule in self._rules for symbol in rule.expansion):
            if symbol.name not in defined:
                message = f"The terminal {symbol.name} has no pattern, so no text can match it."
                raise NotLark(message, self._place(symbol.name))
        for name, pattern in self._patterns.items():
            self._check_pattern(name, pattern)

    def label(self, terminal: str) -> str:
        """Its name, or its pattern and its rule if the author gave it none."""
        if self._place(terminal) is not None:
            return terminal
        users = (r.origin.name for r in self._rules if terminal in (s.name for s in r.expansion))
        rule = re.sub(r"^__(.*)_[a-z]+_\d+$", r"\1", next(users, "%ignore"))
        return f"{self._labels[terminal]} in {rule}"

    def rules(self, giving_back: Container[str] = ()) -> Rules:
        # Lark passes over what is ignored before each terminal, and at the end.
        gap = (
            [Repeat(Choice(tuple(map(Reference, self._ignored))), 0, None)] if self._ignored else []
        )
        found = Rules(Sequence((Reference("start"), *gap)), {}, {})
        self._add_terminals(found, giving_back)
        alternatives, loops = defaultdict(list), defaultdict(list)
        for rule in self._rules:
            name, parts = str(rule.origin.name), list[Expression]()
            for symbol in rule.expansion:
                parts += [*(gap if symbol.is_term else ()), Reference(str(symbol.name))]
            # Lark writes x+ as a helper that is recursive on the left. It becomes a loop again.
            if name.startswith("__") and parts[:1] == [Reference(name)]:
                loops[name].append(Sequence(tuple(parts[1:])))
            else:
                alternatives[name].append(Sequence(tuple(parts)))
        for name, each in alternatives.items():
            more = [Repeat(Choice(tuple(loops[name])), 0, None)] if name in loops else []
            found.bodies[name] = Sequence((Choice(tuple(each)), *more))
        typed = dict.fromkeys(re.findall(r"\w+", re.sub(_STRINGS, " ", self._text)), "")
        typed |= {each[1]: each[2].strip() for each in _DEFINITION.finditer(self._text)}
        templates = {name: name.partition("{")[0] for name in found.bodies}
        found.sources = {name: typed[base] for name, base in templates.items() if base in typed}
        return found

    def _add_terminals(self, found: Rules, giving_back: Container[str]) -> None:
        for name, pattern in self._patterns.items():
            try:
                terminal = Terminal(pattern, name in giving_back)
            except GrammarError as error:
                message = f"The terminal {self.label(name)} {error}"
                raise GrammarError(message, self._place(name, self._labels[name])) from None
            found.bodies[name] = terminal.expression
            found.warnings += [f"The terminal {self.label(name)} {w}" for w in terminal.warnings]
        follow = {symbol.name: after for symbol, after in calculate_sets(self._rules)[1].items()}
        gaps = [found.bodies[name] for name in self._ignored]
        for name, pattern in self._patterns.items():
            if name not in self._strings and name not in giving_back:
                after = [
                    self._strings[s.name] for s in follow.get(name, ()) if s.name in self._strings
                ]
                remarks = pitfalls(pattern, found.bodies[name], after, gaps)
                found.warnings += [f"The terminal {self.label(name)} {each}" for each in remarks]

    def _check_pattern(self, name: str, pattern: str) -> None:
        try:
            fault = "can match an empty text, which Lark does not allow"
            if name not in self._strings and re.search(r"\[:\^?[a-z]+:\]|&&\[", pattern):
                fault = "has a POSIX class or an intersection of sets, which Python's regexes lack"
            elif lark.utils.get_regexp_width(pattern)[0] > 0 and re.compile(pattern):
                return
        except (regex.error, re.error, OverflowError) as error:
            fault = f"is not a regex that Python can read: {getattr(error, 'msg', error)}"
        place = self._place(name, self._labels[name])
        raise NotLark(f"The terminal {self.label(name)} {fault}.", place)

    def _place(self, name: str, written: str = "") -> int | None:
        """Where a name is last defined, or else where it or a `written` pattern first stands."""
        if defined := [each for each in _DEFINITION.finditer(self._text) if each[1] == name]:
            return defined[-1].start(1)
        for found in re.finditer(rf"{_STRINGS}|(?<!\w)({re.escape(name)})(?!\w)", self._text):
            if found[1] or found[0] == written:
                return found.start()
        return None

    def _plain(self, error: Exception) -> NotLark:
        """Lark's error as one sentence, with its place."""
        said = str(error).partition("\n")[0]
        if isinstance(error, regex.error):
            place = self._text.find(f"/{error.pattern}/")
            return NotLark(f"A regex cannot be read: {error.msg}.", place if place >= 0 else None)
        if isinstance(error, lark.GrammarError) and isinstance(error.args[-1], SyntaxError):
            place = self._text.find(error.args[0])
            message = "A backslash here begins no escape. For a backslash itself, write two."
            return NotLark(message, place if place >= 0 else None)
        if isinstance(error, lark.exceptions.VisitError) and error.rule == "range":
            first = error.obj.children[0] if isinstance(error.obj, lark.Tree) else None
            message = 'A range needs one character at each end, as in "a".."z".'
            return NotLark(message, getattr(first, "start_pos", None))
        cause = error if isinstance(error, lark.UnexpectedInput) else error.__context__
        if isinstance(cause, lark.UnexpectedInput):
            offset = min(cause.pos_in_stream or 0, len(self._text))
            named = re.match(r"(?!Unexpected input)(.*), at line \d+ column \d+", said)
            here = self._text[offset : offset + 1].strip()
            unexpected = f"{here!r} cannot stand here" if here else "The rule ends too soon"
            return NotLark(f"{named[1] if named else unexpected}.", offset)
        name = re.search(r"'([\w.]+)'|not defined: (\w+)", said)
        return NotLark(f"{said.rstrip(': .')}.", name and self._place(name[1] or name[2]))

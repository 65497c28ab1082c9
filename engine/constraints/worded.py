"""What the rules on running text share: a parser that explains itself in their terms."""

from typing import Protocol

from engine.constraints.base import Compiled
from engine.constraints.contextfree import Parser
from engine.constraints.counting import Fault
from engine.constraints.language import Check, split
from engine.constraints.sandbox import Sandbox
from engine.vocabulary import Piece


class WordedRule(Protocol):
    """A rule on running text, which can say in its own terms what it allows."""

    def what_may_follow(self, text: str) -> str: ...

    def why_not_stop(self, text: str) -> str | None: ...

    def why_not_add(self, text: str, char: str) -> str | None: ...


class Worded(Parser):
    """A parser that explains itself in its rule's terms. Character classes would say nothing."""

    rule: WordedRule
    lists_few = False  # whether a choice of few characters, such as closing quotes, is listed

    def expected(self, data: bytes) -> str:
        data = split(data)[0]
        if self.lists_few and sum(high - low + 1 for low, high in self.next_characters(data)) < 20:
            return super().expected(data)
        words = self.rule.what_may_follow(data.decode())
        return f"{words}, or the end" if self.may_stop(data) else words

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        read = self.read(data + piece.data)
        writes_too_much = not piece.special and len(data) <= read < len(data + piece.data)
        why = None
        if ends and read >= len(data) and not split(data)[1]:
            why = self.rule.why_not_stop(data.decode())
        elif writes_too_much:
            good = split((data + piece.data)[:read])[0]
            culprit = (data + piece.data)[len(good) :].decode(errors="replace")[0]
            why = None if culprit == "\ufffd" else self.rule.why_not_add(good.decode(), culprit)
        return why or super().why_not(data, piece, ends)


def compiled_rule(
    rule: WordedRule, kind: type[Worded], sandbox: Sandbox, lark: str, meaning: str
) -> Compiled:
    parser = kind.compile(sandbox, lark)
    assert isinstance(parser, Worded)
    parser.rule = rule
    return Compiled(parser, "llguidance", meaning)


def blamed(refused: Check, fault: Fault) -> Check:
    message = f"{fault.clause[0].upper()}{fault.clause[1:]}."
    return refused.model_copy(update={"message": message, "span": fault.span})

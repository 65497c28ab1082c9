"""The right side of a rule, whichever syntax it was written in."""

from dataclasses import dataclass, field
from typing import Literal

from engine.constraints.ranges import Ranges, outside


@dataclass(frozen=True)
class Characters:
    ranges: Ranges


@dataclass(frozen=True)
class Reference:
    rule: str


@dataclass(frozen=True)
class Sequence:
    parts: "tuple[Expression, ...]"


@dataclass(frozen=True)
class Choice:
    """If it is `ordered`, as in a regex, an alternative counts only where no earlier one does."""

    alternatives: "tuple[Expression, ...]"
    ordered: bool = False


@dataclass(frozen=True)
class Repeat:
    """A regex takes only the most or the fewest repeats that match. A grammar takes any count."""

    body: "Expression"
    least: int
    most: int | None
    prefers: Literal["most", "fewest"] | None = None


@dataclass(frozen=True)
class NotBefore:
    """A negative lookahead."""

    body: "Expression"


@dataclass(frozen=True)
class After:
    """A lookbehind of one character."""

    ranges: Ranges
    negated: bool = False


Expression = Characters | Reference | Sequence | Choice | Repeat | NotBefore | After
ANY = Characters(outside(()))


@dataclass
class Rules:
    """A grammar as it was read."""

    start: Expression
    bodies: dict[str, Expression]
    # The rules that the author named, with their right sides as typed. Others are helpers.
    sources: dict[str, str]
    warnings: list[str] = field(default_factory=list)


class GrammarError(ValueError):
    """A fault in a grammar's text. `offset` counts the characters before it."""

    def __init__(self, message: str, offset: int | None = None) -> None:
        super().__init__(message)
        self.offset = offset


def literal(text: str) -> Sequence:
    return Sequence(tuple(Characters(((ord(char), ord(char)),)) for char in text))

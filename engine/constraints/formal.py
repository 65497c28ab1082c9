"""Constraints that spell their language out: a regex, or a list of choices."""

from collections.abc import Sequence

from pydantic import Field, field_validator

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pasted import unwrapped
from engine.constraints.pattern import escaped, translate
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Refused, Sandbox, TooLarge
from engine.limits import Text, bounded_text

TOO_LARGE = "Its automaton is too large to build whole, so llguidance builds only what a run meets."


def _regular(sandbox: Sandbox, pattern: str, remark: str) -> Compiled:
    try:
        return Compiled(Automaton.compile(sandbox, 0.6, pattern=pattern), "outlines-core", remark)
    except (TooLarge, Refused):  # llguidance also gives the better message
        try:
            parser = Parser.compile(sandbox, f"start: /{pattern}/")
        except Refused as error:  # its position is one in our translation
            raise Refused(str(error).rpartition("error: ")[2]) from None
        return Compiled(parser, "llguidance", f"{TOO_LARGE} {remark}".strip())


class Regex(Constraint):
    title, source, checker = "Regex", "pattern", "the regex module"
    type: str = "regex"
    pattern: Text

    def build(self, sandbox: Sandbox) -> Compiled:
        remark = r"It must match the whole text. \d, \w and \s mean ASCII."
        return _regular(sandbox, translate(self.pattern), remark)

    def faults(self, texts: Sequence[str]) -> list[str]:
        return list(Sandbox().run("by_regex", texts=texts, pattern=translate(self.pattern)))

    def instruction(self) -> str:
        return (
            f"Answer only with text that matches this regular expression: {unwrapped(self.pattern)}"
        )


class OneOf(Constraint):
    title, source = "Choice", "options"
    type: str = "choice"
    options: tuple[str, ...] = Field(min_length=1)

    @field_validator("options")
    @classmethod
    def _small_enough(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        bounded_text("|".join(options))
        return options

    def build(self, sandbox: Sandbox) -> Compiled:
        return _regular(sandbox, "|".join(map(escaped, self.options)), "")

    def faults(self, texts: Sequence[str]) -> list[str]:
        return ["" if text in self.options else "it is none of the options" for text in texts]

    def instruction(self) -> str:
        return f"Answer with exactly one of these and nothing else: {', '.join(self.options)}"

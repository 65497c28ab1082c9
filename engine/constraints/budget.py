"""Bounding the work that a constraint does in this process, where other runs may be waiting."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from engine.constraints.language import Check, Language
from engine.constraints.sandbox import Sandbox, TooLarge
from engine.errors import DecodingError
from engine.limits import LIMITS

QUICK_SECONDS = 0.05  # work that takes no longer disturbs nobody
ADVICE = "The usual cause is a grammar that can read one text in very many ways, as `s: s s` does."


class TooSlow(DecodingError):
    """A budget is spent."""


class Budget:
    """Processor time for the languages that are asked while it is active."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds or LIMITS.mask_milliseconds / 1000
        self.used = 0.0

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def metered() -> Iterator[Callable[[], None]]:
    """Charge a block to the active budget, or to one of its own. It must call what it is given
    between its steps, which raises once the budget is spent.
    """
    budget, start = _ACTIVE.get() or Budget(), time.thread_time()

    def checkpoint() -> None:
        if budget.used + time.thread_time() - start > budget.seconds:
            raise TooSlow(
                f"Following this constraint takes more than the limit of {budget.seconds:g} s "
                f"at this point of the text. {ADVICE}",
                "constraint",
            )

    try:
        yield checkpoint
    finally:
        budget.used += time.thread_time() - start


class MeteredLanguage(Language):
    """A language whose work on a byte has no fixed bound."""

    origin: tuple[str, dict[str, Any]]  # the class and the arguments that build it in a child

    def check(self, text: str) -> Check:
        """A check that is not done at once moves to a child process."""
        try:
            with Budget(QUICK_SECONDS).active():
                return super().check(text)
        except TooSlow:
            sandbox, (kind, arguments) = Sandbox(), self.origin
        try:
            return Check(**sandbox.run("languages.check", kind=kind, given=arguments, text=text))
        except TooLarge:
            message = f"This text cannot be checked within {sandbox.limits}. {ADVICE}"
            raise DecodingError(message, "text") from None

"""What a constraint is: it compiles to a language, and has an independent checker."""

import operator
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from cachetools import LRUCache, TTLCache
from pydantic import Field

from engine.constraints.language import Check, Language
from engine.constraints.sandbox import Interrupted, Refused, Sandbox, TooLarge
from engine.errors import DecodingError
from engine.limits import LIMITS
from engine.options import Frozen, Option

Backend = Literal["outlines-core", "llguidance", "earley"]
_UNCHECKED = {
    TooLarge: "ran out of time or memory",
    Refused: "cannot read this constraint",
    Interrupted: "was interrupted",
}


@dataclass(frozen=True)
class Compiled:
    language: Language
    backend: Backend
    why: str  # this backend, or what else there is to know about how it is read
    warnings: tuple[str, ...] = ()
    replies: tuple[bytes, ...] = ()  # of the child process; a worker builds it again from them

    @property
    def nbytes(self) -> int:
        return self.language.nbytes + sum(map(len, self.replies))


class Validity(Frozen):
    status: Literal["valid", "invalid", "incomplete", "unchecked"]
    detail: str


class Enforcement(Frozen):
    """How a run was constrained. `validity` is None while it goes on."""

    backend: Backend
    why: str
    validity: Validity | None = None


class Constraint(Option):
    registry: ClassVar[dict[str, Any]] = {}
    title: ClassVar[str]
    source: ClassVar[str] = ""  # the field that a failure to compile is about
    checker: ClassVar[str] = "a plain Python check"

    # Whether text that it forces gets one spelling, whose tokens can then share a pass.
    jump_forward: bool = Field(False, exclude_if=operator.not_)

    def build(self, sandbox: Sandbox) -> Compiled:
        raise NotImplementedError

    def faults(self, texts: Sequence[str]) -> list[str]:
        """What is wrong with each text; empty for a valid one."""
        raise NotImplementedError

    def instruction(self) -> str:
        """The same rule in words, for a prompt."""
        raise NotImplementedError

    def check(self, text: str) -> Check:
        """Whether the mask would let a model write `text` and stop."""
        found = self.compiled().language.check(text)
        return found if found.accepted else self.explained(text, found)

    def explained(self, text: str, refused: Check) -> Check:
        """`refused`, with its cause in this constraint's own terms where it has any."""
        return refused

    def compiled(self, replies: Sequence[bytes] | None = None) -> Compiled:
        """Built once and kept, within a budget of bytes. A failure is kept for a minute."""
        key = self.model_dump_json(exclude={"jump_forward"})
        with _LOCK:
            found = _COMPILED.get(key) or _FAILED.get(key)
        if found is None:
            try:
                sandbox = Sandbox(replies)
                found = replace(self.build(sandbox), replies=tuple(sandbox.replies))
            except Interrupted:
                raise
            except DecodingError as error:
                found = (str(error), f"constraint.{error.field or self.source}".rstrip("."))
            with _LOCK:
                (_FAILED if isinstance(found, tuple) else _COMPILED)[key] = found
        if isinstance(found, tuple):
            raise DecodingError(*found)
        return found

    def validity(self, texts: Sequence[str]) -> list[Validity]:
        try:
            faults = self.faults(texts)
        except (TooLarge, Refused, Interrupted) as error:
            detail = f"{self.checker} {_UNCHECKED[type(error)]}"
            return [Validity(status="unchecked", detail=detail)] * len(texts)
        return [
            Validity(
                status="invalid" if fault else "valid",
                detail=fault or f"checked with {self.checker}",
            )
            for fault in faults
        ]


def forget_compiled() -> None:
    """Start anew. A forked worker must: any thread may have held a lock in what it inherits."""
    global _LOCK, _FAILED, _COMPILED
    _LOCK, _FAILED = threading.Lock(), TTLCache(32, 60)
    _COMPILED = LRUCache(
        LIMITS.constraint_bytes, lambda found: min(found.nbytes, LIMITS.constraint_bytes)
    )


_LOCK: "threading.Lock"
_FAILED: TTLCache[str, Any]
_COMPILED: LRUCache[str, Any]
forget_compiled()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_compiled)

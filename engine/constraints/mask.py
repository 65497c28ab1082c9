"""A constraint as the first stage of a chain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ConfigDict

from engine.constraints.base import Constraint
from engine.constraints.language import Language
from engine.samplers.maths import Array, BoolArray
from engine.samplers.stage import Context, Stage


class Mask(Stage):
    """Removes every token that would take the text out of the constraint.

    `type` has no default, which keeps it out of the samplers that a recipe can name.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    name = "Mask"

    language: Language
    known: Mapping[int, Any] = {}  # masks by position, which serve while there is no vocabulary

    @classmethod
    def of(
        cls, constraint: Constraint | None, known: Mapping[int, Any] | None = None
    ) -> "Mask | None":
        if constraint is None:
            return None
        return cls(type="mask", language=constraint.compiled().language, known=known or {})

    def allowed(self, at: Context, width: int) -> BoolArray:
        if at.vocabulary is None:
            return np.asarray(self.known[at.position], np.bool_)
        allowed = np.zeros(width, np.bool_)  # logits may be padded past the last token
        tokens = self.language.next_tokens(at.vocabulary, at.output)[:width]
        allowed[: len(tokens)] = tokens
        allowed[list(at.end_tokens)] = self.language.may_stop(at.vocabulary.written(at.output))
        return allowed

    def apply(self, logits: Array, at: Context) -> Array:
        return np.where(self.allowed(at, len(logits)), logits, -np.inf)

    def reason(self, token: int, logits: Array, at: Context) -> str:
        if at.vocabulary is None:
            return "the constraint does not allow it here"
        data, piece = at.vocabulary.written(at.output), at.vocabulary.piece(token)
        return self.language.why_not(data, piece, token in at.end_tokens)

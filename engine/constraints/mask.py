"""A constraint as the first stage of a chain."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import ConfigDict

from engine.constraints.base import Constraint
from engine.constraints.jump import Jumper
from engine.constraints.language import Language
from engine.constraints.lead import first_tokens, text_tokens
from engine.samplers.chain import Chain
from engine.samplers.maths import Array, BoolArray
from engine.samplers.stage import Context, Stage
from engine.vocabulary import Piece


class Mask(Stage):
    """Removes every token that would take the text out of the constraint.

    With jump-forward it leaves one token where the text is forced.
    `type` has no default, which keeps it out of the samplers that a recipe can name.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    name = "Mask"

    language: Language
    known: Mapping[int, Any] = {}  # masks by position, which serve while there is no vocabulary
    jumper: Jumper | None = None

    @classmethod
    def of(
        cls, constraint: Constraint | None, known: Mapping[int, Any] | None = None
    ) -> "Mask | None":
        if constraint is None:
            return None
        language = constraint.compiled().language
        jumper = Jumper(language) if constraint.jump_forward else None
        return cls(type="mask", language=language, known=known or {}, jumper=jumper)

    def jumped(self, at: Context) -> int | None:
        """The token that jump-forward writes here, if it writes one."""
        if self.jumper is None or at.vocabulary is None or (at.lead and not at.output):
            return None
        token = self.jumper.next_token(at.vocabulary, text_tokens(at, at.vocabulary))
        return None if token in at.end_tokens else token

    def is_other_spelling(self, token: int, at: Context) -> bool:
        """Whether only jump-forward removes `token`."""
        if at.vocabulary is None or self.jumped(at) in (None, token) or token in at.end_tokens:
            return False
        data = at.vocabulary.written(at.output, at.lead)
        return fits(self.language, data, at.vocabulary.piece(token))

    def allowed(self, at: Context, width: int) -> BoolArray:
        if at.vocabulary is None:
            return np.asarray(self.known[at.position], np.bool_)
        allowed = np.zeros(width, np.bool_)  # logits may be padded past the last token
        if (jumped := self.jumped(at)) is not None:
            allowed[jumped : jumped + 1] = True
            return allowed
        output = text_tokens(at, at.vocabulary)
        if at.lead and not at.output:
            tokens = first_tokens(self.language, at.vocabulary, at.lead)[:width]
        else:
            tokens = self.language.next_tokens(at.vocabulary, output)[:width]
        allowed[: len(tokens)] = tokens
        allowed[list(at.end_tokens)] = self.language.may_stop(at.vocabulary.written(output))
        return allowed

    def lacking(self, at: Context) -> str | None:
        """A sentence, if the text must go on with a character for which there is no token."""
        if at.vocabulary is None or at.vocabulary.spells_ascii:
            return None
        output = text_tokens(at, at.vocabulary)
        data = at.vocabulary.written(output)
        if self.language.read(data) < len(data) or self.language.may_stop(data):
            return None
        if self.language.next_tokens(at.vocabulary, output).any():
            return None
        needed = self.language.expected(data)
        return f"The constraint needs {needed} here, and the tokenizer has no token for that."

    def apply(self, logits: Array, at: Context) -> Array:
        masked = np.where(self.allowed(at, len(logits)), logits, -np.inf)
        if at.vocabulary is None:
            return masked
        return self.language.narrowed(at.vocabulary, logits, masked)

    def reason(self, token: int, logits: Array, at: Context) -> str:
        if at.vocabulary is None:
            return "the constraint does not allow it here"
        data, piece = at.vocabulary.written(at.output, at.lead), at.vocabulary.piece(token)
        return self.why_not(
            data, piece if at.output else piece.without(at.lead), token in at.end_tokens
        )

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        """What keeps a masked token from following `data`."""
        is_forced = self.jumper is not None and not self.language.may_stop(data)
        if is_forced and not ends and fits(self.language, data, piece):
            return "jump-forward writes the forced text with another token"
        return self.language.why_not(data, piece, ends)


def fits(language: Language, data: bytes, piece: Piece) -> bool:
    """Whether `piece` writes text that may follow `data`, or that ends a run there."""
    if piece.special or not piece.data:
        return False
    cut = language.cut(data + piece.data)
    return (cut is not None and cut[0] == len(data)) or not language.refusal(data, piece.data)


def jumped_tokens(chain: Chain) -> Iterator[int]:
    """The tokens that jump-forward writes from `chain`'s place on. Most chains have none."""
    mask = chain.stages[0] if chain.masked else None
    while isinstance(mask, Mask) and (token := mask.jumped(chain.context)) is not None:
        yield token
        chain = chain.moved([token])

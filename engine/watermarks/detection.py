"""Testing a text for a watermark. It takes the key and the tokenizer, and no pass of a model."""

import math
from collections.abc import Hashable, Sequence

from pydantic import Field

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most, bounded_text
from engine.models.spec import ModelSpec
from engine.options import Frozen
from engine.samplers.chain import token_ids
from engine.vocabulary import Piece
from engine.watermarks.stage import Watermark

THRESHOLD = 0.001  # the p-value under which a text counts as marked


class Detection(Frozen):
    """The tuples have an entry for each token."""

    z: float  # how many standard deviations the evidence lies above chance
    p_value: float  # the chance of as much evidence in unmarked text
    scored: int  # tokens
    by_chance: float  # the mean mark in unmarked text
    tokens: tuple[int, ...] = Field(repr=False)
    pieces: tuple[Piece, ...] = Field(repr=False)
    # None for a token with too few before it, and for one that repeats earlier evidence.
    marks: tuple[float | None, ...] = Field(repr=False)
    z_so_far: tuple[float, ...] = Field(repr=False)

    @property
    def detected(self) -> bool:
        return self.p_value < THRESHOLD


def detect(
    text: str | Sequence[int], watermark: Watermark, spec: ModelSpec, count_repeats: bool = False
) -> Detection:
    tokens, scheme = _tokens(text, spec), watermark.method
    marks: list[float | None] = [None] * len(tokens)
    seen: set[Hashable] = set()
    for position, score, source in scheme.evidence(tokens, spec.width):
        if count_repeats or source not in seen:
            marks[position] = score
        seen.add(source)

    (mean, variance), total, count, z_so_far = scheme.by_chance, 0.0, 0, []
    for mark in marks:
        if mark is not None:
            total, count = total + mark, count + 1
        z_so_far.append((total - count * mean) / math.sqrt(count * variance) if count else 0.0)
    return Detection(
        z=z_so_far[-1],
        p_value=scheme.p_value(total, count) if count else 1.0,
        scored=count,
        by_chance=mean,
        tokens=tokens,
        pieces=list(map(spec.vocabulary.piece, tokens)),
        marks=marks,
        z_so_far=z_so_far,
    )


def _tokens(text: str | Sequence[int], spec: ModelSpec) -> tuple[int, ...]:
    ids = spec.vocabulary.encode(bounded_text(text)) if isinstance(text, str) else text
    tokens = token_ids(ids, spec.width, "text")
    starts = spec.decoder_start[:1] or (spec.vocabulary.tokenizer.bos_token_id,)
    if not (tokens := tokens[1:] if tokens[:1] == starts else tokens):
        raise DecodingError("There is no text to test.", "text")
    at_most(len(tokens), LIMITS.prompt_tokens, "tokens of text", "text")
    return tokens

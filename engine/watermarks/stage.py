"""The watermark as a stage of the chain."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from engine.errors import DecodingError
from engine.options import parameter
from engine.samplers.maths import Array, Ids, support
from engine.samplers.rng import MAX_SEED
from engine.samplers.stage import Context, Criterion, Stage
from engine.watermarks.green_list import GreenList
from engine.watermarks.gumbel import Gumbel, digest
from engine.watermarks.scheme import Scheme
from engine.watermarks.synthid import SynthID

_NAMES = {"green_list": "green", "synthid": "SynthID", "gumbel": "Gumbel"}
_GREEN, _SYNTHID = {"scheme": ("green_list",)}, {"scheme": ("synthid",)}
_KEYS = 30  # as in the authors' SynthID
_ROUNDING = 1e-9


class Watermark(Stage):
    """Favours tokens that a secret key picks, so that the text can be recognised.

    The fields of the green list and of SynthID have transformers' names and defaults.
    """

    name = "Watermark"
    family = "Steer"
    reads = "all"
    type: str = "watermark"
    scheme: Literal["green_list", "synthid", "gumbel"] = parameter(
        "green_list", "The watermarking method."
    )
    key: int = parameter(15485863, "The secret. Detection needs it too.", ge=0, le=MAX_SEED)
    greenlist_ratio: float = parameter(
        0.25, "The share of the vocabulary that is green.", (0.05, 0.95, 0.05), _GREEN, gt=0, lt=1
    )
    bias: float = parameter(
        2.0, "What is added to the logit of each green token.", (0, 10, 0.1), _GREEN, ge=0, le=100
    )
    seeding_scheme: Literal["lefthash", "selfhash"] = parameter(
        "lefthash", "What seeds the list: the token before, or the candidate too.", only=_GREEN
    )
    context_width: int = parameter(
        1, "How many tokens selfhash reads.", (1, 8, 1), _GREEN, ge=1, le=64
    )
    ngram_len: int = parameter(
        5,
        "How many tokens are hashed, counting the candidate.",
        (2, 10, 1),
        {"scheme": ("synthid", "gumbel")},
        ge=2,
        le=64,
    )
    keys: tuple[Annotated[int, Field(ge=0, le=MAX_SEED)], ...] = parameter(
        (),
        f"One key for each round of the tournament. With none, {_KEYS} are derived from `key`.",
        only=_SYNTHID,
        max_length=64,
    )
    context_history_size: int = parameter(
        1024,
        "A context that repeats within this many tokens is not marked again.",
        only=_SYNTHID,
        ge=1,
    )
    sampling_table_size: int = parameter(
        2**16, "The length of SynthID's table of random bits.", only=_SYNTHID, ge=256, le=2**24
    )
    sampling_table_seed: int = parameter(
        0, "The seed that fills the table of random bits.", only=_SYNTHID, ge=0, le=MAX_SEED
    )

    @model_validator(mode="after")
    def _independent_keys(self) -> Self:
        """The p-value counts each key as evidence of its own."""
        if len({key % self.sampling_table_size for key in self.keys}) < len(self.keys):
            raise DecodingError("Two of the keys give the same bits. Use different keys.", "keys")
        return self

    @property
    def method(self) -> Scheme:
        if self.scheme == "gumbel":
            return Gumbel(self.key, self.ngram_len - 1)
        if self.scheme == "synthid":
            made = (digest(self.key, number) % self.sampling_table_size for number in range(_KEYS))
            keys = self.keys or tuple(dict.fromkeys(made))
            table = (self.sampling_table_size, self.sampling_table_seed)
            return SynthID(keys, self.ngram_len - 1, self.context_history_size, *table)
        hashes_itself = self.seeding_scheme == "selfhash"
        return GreenList(
            self.key, self.greenlist_ratio, self.bias, hashes_itself, self.context_width
        )

    def apply(self, logits: Array, at: Context) -> Array:
        return self.method.apply(logits, at)

    def favours(self, tokens: Ids, before: Array, after: Array) -> Sequence[bool]:
        """Those whose logit rose, or the one that won the Gumbel draw."""
        if self.scheme == "gumbel" and support(after).kept < support(before).kept:
            return list(after[tokens] > -np.inf)
        return list(after[tokens] > before[tokens] + _ROUNDING)

    def criterion(self, logits: Array, at: Context) -> Criterion:
        return self.method.criterion(logits, at)

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return "with this key, and after these tokens, another token wins the draw"

    @property
    def label(self) -> str:
        return f"Watermark ({_NAMES[self.scheme]})"

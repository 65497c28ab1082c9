"""The base of what a strategy records about a step, beside its tokens."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from engine.options import Option


class Detail(Option):
    """Typed plain data on a step. A subclass gives `type` a default and declares its fields."""

    registry: ClassVar[dict[str, Any]] = {}
    # Whether its step drafts and then verifies in one pass. The step's time is then split up.
    verifies_draft: ClassVar[bool] = False
    # Whether, on a run's last step, it explains all of the text and not only that step's tokens.
    covers_run: ClassVar[bool] = False

    @property
    def named_tokens(self) -> set[int]:
        """The token ids in its fields. The trace keeps their text, and so needs no tokenizer."""
        return set()

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        """Raise `DecodingError` if these details, from one saved trace, contradict each other."""

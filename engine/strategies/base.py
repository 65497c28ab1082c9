"""What a strategy is."""

from typing import Any, ClassVar

from engine.drafters.base import Supplies
from engine.models.card import Card
from engine.options import Option
from engine.samplers.chain import Outcome
from engine.strategies.run import Rounds, Run


class Strategy(Option):
    """A way to turn scores into text. It never calls a model: it asks the loop."""

    registry: ClassVar[dict[str, Any]] = {}
    title: ClassVar[str] = ""
    draws: ClassVar[bool] = True  # if not, it refuses stages that have no meaning without a draw
    replayable: ClassVar[bool] = (
        True  # `pick` alone decides, so stored logits can say what it takes
    )
    replaces_logits: ClassVar[bool] = False  # the logits that it stores are not the model's
    needs: ClassVar[str] = ""  # of a model, beyond its likeliest tokens; a server cannot give it

    @property
    def resumable(self) -> bool:
        """Whether its output so far, as a prefix, decides the rest."""
        return True

    @property
    def label(self) -> str:
        return (self.title or self.type).lower()

    @property
    def warnings(self) -> tuple[str, ...]:
        return ()

    @property
    def helpers(self) -> tuple[str, ...]:
        """The other models that it runs."""
        return ()

    def check(self, target: Card, supplies: Supplies) -> None:
        """Raise `DecodingError` if it cannot run on `target`. No weights may load."""

    def equip(self, run: Run, supplies: Supplies) -> None:
        """Load what it needs beside the model. This happens outside the loop."""

    def rounds(self, run: Run) -> Rounds[None]:
        """Yield requests and moves until a move's path has finished."""
        raise NotImplementedError

    def pick(self, outcome: Outcome) -> int | None:
        """The token to take from one distribution."""
        return outcome.token

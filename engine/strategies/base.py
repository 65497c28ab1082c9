"""What a strategy is."""

from typing import Any, ClassVar

from engine.options import Option
from engine.samplers.chain import Outcome
from engine.strategies.run import Rounds, Run


class Strategy(Option):
    """A way to turn scores into text. It never calls a model: it asks the loop."""

    registry: ClassVar[dict[str, Any]] = {}

    def rounds(self, run: Run) -> Rounds[None]:
        """Yield requests and moves until a move's path has finished."""
        raise NotImplementedError

    def pick(self, outcome: Outcome) -> int | None:
        """The token to take from one distribution."""
        return outcome.token

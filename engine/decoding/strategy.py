"""What a strategy is."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from engine.decoding.run import Rounds, Run
from engine.drafters.base import Resources
from engine.models.spec import ModelSpec
from engine.options import Option
from engine.records.detail import Detail
from engine.samplers.chain import Outcome
from engine.samplers.stage import Stage


class Strategy(Option):
    """A way to turn scores into text. A subclass gives `type` a default and writes `rounds`.

    The rest of the engine, and the page, know a strategy only by what it declares here.
    """

    registry: ClassVar[dict[str, Any]] = {}
    title: ClassVar[str] = ""
    # If it makes no random draw, it refuses the stages that have no meaning without one.
    draws: ClassVar[bool] = True
    # Whether `pick` alone decides each token, so that stored logits can say what it would take.
    replayable: ClassVar[bool] = True
    # Whether its output so far, as a prefix, decides the rest. If not, a lost run restarts.
    resumable: ClassVar[bool] = True
    # Whether it calls `Branch.replace_logits`, so that the stored logits are not the model's.
    replaces_logits: ClassVar[bool] = False
    # What it needs of a model beyond the likeliest tokens, in words. A server cannot give that.
    needs: ClassVar[str] = ""
    # Whether the page offers it. One that only serves a study is left out.
    offered: ClassVar[bool] = True
    # The detail that every step after its first token has, if there is one.
    step_detail: ClassVar[type[Detail] | None] = None

    def rounds(self, run: Run) -> Rounds[None]:
        """Decode, as a generator. It ends after a step whose branch has finished."""
        raise NotImplementedError

    def pick(self, outcome: Outcome) -> int | None:
        """The token to take from one distribution."""
        return outcome.token

    @property
    def label(self) -> str:
        return (self.title or self.type).lower()

    @property
    def helpers(self) -> tuple[str, ...]:
        """The other models that it runs. They are loaded before it starts."""
        return ()

    @property
    def takes_best(self) -> bool:
        """Whether it never draws, so that greedy decoding is the nearest plain decoding."""
        return not self.draws

    @property
    def is_plain(self) -> bool:
        """Whether it does nothing but `pick` a token from each step's distribution."""
        return False

    @property
    def jumps(self) -> bool:
        """Whether it calls `Run.jump`, so that jump-forward saves it passes."""
        return False

    @property
    def given_text(self) -> str | tuple[int, ...] | None:
        """The text or the token ids that it only reads, as forced tokens; None if it writes."""
        return None

    @property
    def parallel_texts(self) -> int:
        """How many texts it carries on at once. A host estimates a run's time from this."""
        return 1

    @property
    def warnings(self) -> tuple[str, ...]:
        return ()

    def warnings_for(self, target: ModelSpec, chain: Sequence[Stage]) -> tuple[str, ...]:
        """`warnings`, and any that depend on the model or the samplers."""
        return self.warnings

    def generation_config(self) -> tuple[dict[str, Any], list[str]] | None:
        """Its settings for transformers' `generate`, with any caveats; None if there are none."""
        return ({}, []) if self.is_plain else None

    def check(self, target: ModelSpec, resources: Resources) -> None:
        """Raise `DecodingError` if it cannot run on `target`. No weights may load."""

    def as_equipped(self, run: Run) -> Self:
        """Itself, with what `equip` found out that is needed to repeat `run`, for the trace."""
        return self

    def equip(self, run: Run, resources: Resources) -> None:
        """Do any slow preparation. It runs outside the scheduler, and holds up no other run."""

"""What a strategy is."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from engine.decoding.run import Rounds, Run
from engine.drafters.base import Resources
from engine.models.spec import ModelSpec
from engine.options import Option
from engine.records.choice import Choice, Terms
from engine.records.detail import Detail
from engine.samplers.chain import Outcome
from engine.samplers.maths import Row, percent
from engine.samplers.stage import Stage

TokenLabel = Callable[[int], str]  # from an id to how that token is written in a sentence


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
    # Whether it writes a text. If it only measures, its output is not checked against a constraint.
    writes: ClassVar[bool] = True
    # The detail that every step after its first token has, if there is one.
    step_detail: ClassVar[type[Detail] | None] = None

    def rounds(self, run: Run) -> Rounds[None]:
        """Decode, as a generator. It ends after a step whose branch has finished."""
        raise NotImplementedError

    def pick(self, outcome: Outcome) -> int | None:
        """The token to take from one distribution."""
        return outcome.token

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        """Why it took `choice.token`, in a sentence or two. `detail` is that of its step."""
        chance = percent(choice.prob)
        if not self.replayable:
            return f"{self.title or self.type} chose it. It had {chance} after the samplers."
        if choice.table.columns[-1].kept == 1:
            first = next(column for column in choice.table.columns if column.kept == 1)
            return f"It was the only token left after “{first.label}”."
        if self.takes_best:
            return f"It was the likeliest token, with {chance}."
        return f"It was drawn at random, with a chance of {chance}."

    @property
    def ingredients(self) -> "tuple[Strategy, ...]":
        """Strategies from whose stored logits `mixed` makes its own, with no pass of the model.

        Among settings with the same ingredients, the page's sliders are live.
        """
        return ()

    def mixed(self, rows: Sequence[Row]) -> Row:
        """Its logits at one position, from a row for each of its `ingredients`."""
        raise NotImplementedError

    def terms(self, rows: Sequence[Row], written: int | None) -> Terms | None:
        """What it weighed in `mixed`, for the leading tokens and the one that is `written`."""
        return None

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

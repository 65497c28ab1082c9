"""The Score tab's state, and one token of a scored text under the settings on the page."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import ValidationError

from engine import DecodingError, Recipe, why_not
from engine.extend import Outcome
from engine.samplers import percent, rank_of
from engine.strategies import Score
from engine.vocabulary import parse_ids
from playground.features.base.step import StepScene, StepwiseState
from playground.features.score.verdicts import Judgement, judge
from playground.runs.run import StoredRun
from playground.ui import labels
from playground.ui.distribution import Distribution, Pick
from playground.ui.state import Facts

NO_PROMPT = {
    "messages": (),
    "prompt": "",
    "system": None,
    "tools": (),
    "thinking": None,
    "heal": False,
}


class ScoreState(StepwiseState):
    """With two models, the cursor runs through the first one's tokens and then the other's."""

    looking: ClassVar[tuple[str, ...]] = (*StepwiseState.looking, "colour")
    aside: ClassVar[tuple[str, ...]] = ("stage", "colour", "text", "as_ids", "other_model")

    other_run: str | None = None
    text: str = ""
    as_ids: bool = False
    with_prompt: bool = True
    other_model: str | None = None
    constraint: dict[str, Any] | None = None
    constrained: bool = True  # whether that counts, so that it can be set aside and not be lost
    colour: Literal["surprise", "rank"] = "surprise"

    @property
    def run_ids(self) -> tuple[str, ...]:
        return (self.run, self.other_run) if self.other_run else (self.run,)

    def given(self) -> str | tuple[int, ...]:
        return parse_ids(self.text) if self.as_ids else self.text

    def recipe_fields(self) -> dict[str, Any]:
        text: str | tuple[int, ...] = ()
        with contextlib.suppress(DecodingError):  # the job that scores it says what is wrong
            text = self.given()
        return self.fields_for(text)

    def fields_for(self, text: str | tuple[int, ...] | None) -> dict[str, Any]:
        """The fields of a recipe that scores `text` under this tab's strategy and constraint."""
        strategy = {"type": Score().type, "text": text, "under": self.strategy}
        return {"strategy": strategy, "constraint": self.constraint if self.constrained else None}


class ScoreScene(StepScene):
    ui: ScoreState

    forces_tokens = False

    def orders(self) -> list[Recipe]:
        """What the Score button would run: a recipe for each model."""
        self.ui.given()  # ids that cannot be read are refused here, with the cause
        first = self.page_recipe(**({} if self.ui.with_prompt else NO_PROMPT))
        other = self.ui.other_model
        return [first, first.replace(model=other)] if other and other != first.model else [first]

    def request(self) -> Recipe:
        return self.page_recipe(strategy=self.ui.strategy)

    @property
    def outdated(self) -> bool:
        """Whether another text, prompt or model stands on the page."""
        try:
            orders = self.orders()
        except (DecodingError, ValidationError):
            return not self.problems()
        ran = [run.trace.recipe for run in self.runs]
        return len(orders) != len(ran) or not all(
            self.same_context(order, recipe)
            and order.strategy.given_text == recipe.strategy.given_text
            for order, recipe in zip(orders, ran, strict=True)
        )

    @property
    def count(self) -> int:
        return sum(len(run.choices) for run in self.runs)

    def start_of(self, run: StoredRun) -> int:
        """The cursor at `run`'s first token."""
        return 0 if run is self.runs[0] else len(self.runs[0].choices)

    @property
    def run(self) -> StoredRun:
        """The one that holds the selected token."""
        first = self.runs[0]
        return first if self.ui.cursor < len(first.choices) else self.runs[-1]

    @property
    def cursor(self) -> int:
        """The selected token's position in `run`."""
        return min(self.ui.cursor - self.start_of(self.run), len(self.run.choices) - 1)

    def tried_fields(self) -> dict[str, Any]:
        shared = {name: self.recipe.get(name) for name in ("chain", "stop")}
        return shared | self.ui.fields_for(self.run.trace.recipe.strategy.given_text)

    @property
    def needs_new_run(self) -> bool:
        return False

    @cached_property
    def changed(self) -> bool:
        return self.settings != self.run.trace.recipe

    @cached_property
    def judgements(self) -> Sequence[Judgement]:
        """For each run, the verdict under the page's settings."""
        return [judge(self.host.engine, run, self.settings) for run in self.runs]

    @property
    def pick(self) -> Pick:
        return "best" if self.settings.strategy.takes_best else "fixed"

    def distribution(self) -> Distribution:
        """The verdict holds for every seed, so no draw is marked."""
        drawn = super().distribution()
        picked = drawn.picked if self.pick == "best" else None
        return drawn.model_copy(update={"picked": picked, "verb": "best"})

    def explain(self, outcome: Outcome, token: int) -> str:
        judged = self.settings.strategy
        assert isinstance(judged, Score)
        if obstacle := judged.obstacle(outcome, token):
            return obstacle.reason
        if outcome.remover(token) is not None:
            return f"{why_not(outcome, token, None)} With another seed it can stay."
        return (
            f"These settings can write it: it has {percent(outcome.probs[token])} after the "
            f"samplers, at rank {rank_of(outcome.logits, token):,}."
        )

    def caption(self) -> tuple[str, ...]:
        text = labels.fitted(" ".join(self.run.trace.text.split()), 300)
        return f"Scored text: {text}", *super().caption()

    def _marked(self) -> dict[str, bool]:
        return {
            str(self.start_of(run) + position): True
            for run, judgement in zip(self.runs, self.judgements, strict=True)
            for position in judgement.verdict.impossible
        }

    def facts(self) -> Facts:
        # A saved page is never asked for the slow facts.
        marked = self._marked() if self.offline else None
        return super().facts().model_copy(update={"marked": marked})

    def slow_facts(self) -> dict[str, Any]:
        if not all(run.trace.finish for run in self.runs):
            return {"change": None, "marked": {}}
        facts: dict[str, Any] = {"change": None, "marked": self._marked()}
        if any(each.awaits_logits for each in self.judgements):
            facts["needs_logits"] = self.can_fetch_logits and not self.fetching_costs_quota
        return facts

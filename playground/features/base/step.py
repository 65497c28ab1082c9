"""One step of a run under the settings on the page: its columns, and what the sliders need."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np
from cachetools import LRUCache, cached
from pydantic import Field

from engine import Choice, DecodingError, MissingLogits, Recipe, Replay, why_not
from engine.constraints import Mask
from engine.extend import Criterion, Outcome, Strategy, Terms
from engine.extend import Row as Logits
from engine.samplers import Table, tabulate
from engine.vocabulary import Piece, Vocabulary
from playground.features.base import why
from playground.features.base.branching import BranchingScene, BranchingState
from playground.features.base.probe import Place, Probe
from playground.features.base.remix import Remix, ingredient_runs
from playground.runs.run import same_settings
from playground.runs.side_runs import SideRun
from playground.runs.store import all_logits_fit
from playground.ui import labels
from playground.ui.distribution import (
    PREVIEWED,
    Distribution,
    Live,
    Pick,
    Row,
    packed_basis,
    rows_of,
)
from playground.ui.state import Facts

ROWS = (11, 25, 50, 100)
REPLAYS_KEPT = 256  # of whole runs; what is kept of each is small
_AROUND_THE_CUT = 4
_REPLAYED_AHEAD = 2  # steps on each side, where each one takes a replay of the chain


class StepwiseState(BranchingState):
    looking: ClassVar[tuple[str, ...]] = (
        "cursor",
        "stage",
        "rows",
        "scale",
        "cut",
        "why",
        "probe",
        "probe_options",
    )
    aside: ClassVar[tuple[str, ...]] = ("branches", "stage", "editing", "edit", "taken")

    strategy: dict[str, Any] = Field(default_factory=Recipe(prompt="-").strategy.model_dump)
    rows: Literal[11, 25, 50, 100] = 11
    scale: Literal["probs", "logits"] = "probs"
    cut: bool = False
    why: str = ""
    editing: bool = False
    edit: str = ""  # the text that is to take the place of the selected token
    probe: str = ""  # the name of the closer look that is open
    probe_options: dict[str, Any] = Field(default_factory=dict)
    taken: tuple[int, ...] = ()  # the tokens that the job "take" writes

    def recipe_fields(self) -> dict[str, Any]:
        return {"strategy": self.strategy}


class StepScene(BranchingScene):
    ui: StepwiseState

    forces_tokens: ClassVar[bool] = True  # whether a click on a token writes it

    def tried_fields(self) -> dict[str, Any]:
        """Another constraint always needs a new run, so it is not tried on this one."""
        return {**super().tried_fields(), "constraint": self.run.trace.recipe.constraint}

    @property
    def choice(self) -> Choice:
        if not self.run.choices:
            raise DecodingError("It took back every token that it tried. Generate makes a new run.")
        return self.run.choices[self.cursor]

    @property
    def needs_new_run(self) -> bool:
        """Stored logits cannot say what a strategy with other means, or other logits, takes."""
        ran, chosen = self.run.trace.recipe.strategy, self.tried.strategy
        return ran != chosen and not (ran.is_plain and chosen.is_plain) and self.remix is None

    @cached_property
    def ingredient_runs(self) -> list[SideRun]:
        return ingredient_runs(self.run, self.cursor)

    @cached_property
    def remix(self) -> Remix | None:
        """The logits under the page's strategy, where that only mixes the run's in another way."""
        ran, chosen = self.run.trace.recipe.strategy, self.tried.strategy
        if ran == chosen or not self.ingredient_runs or ran.ingredients != chosen.ingredients:
            return None
        return Remix(self.host.store, self.ingredient_runs, chosen)

    @property
    def logits(self) -> Mapping[int, Logits]:
        return self.run.logits if self.remix is None else self.remix

    @property
    def terms(self) -> Terms | None:
        """What the strategy weighs at this step."""
        if self.remix is None or self.cursor not in self.remix:
            return self.choice.terms
        return self.tried.strategy.terms(self.remix.rows(self.cursor), self.choice.token)

    @property
    def probe(self) -> Probe | None:
        return Probe.registry.get(self.ui.probe)

    @property
    def place(self) -> Place:
        return Place(self.run.trace, self.settings, self.cursor, self.ui.probe_options)

    def probe_runs(self) -> list[SideRun]:
        """It raises `DecodingError` if the probe that is open cannot look at this run."""
        if self.probe is None or self.run.trace.finish is None:
            return []
        if (model := self.run.trace.model).top:
            raise DecodingError(
                f"{self.probe.title} needs the whole model, and {model.name} gives only its "
                f"{model.top} likeliest tokens."
            )
        return [SideRun(self.run.id, recipe) for recipe in self.probe.recipes(self.place)]

    def missing_side_runs(self) -> list[SideRun]:
        """Ingredients are made before a slider's first move, where that costs nothing."""
        store, wanted = self.host.store, list[SideRun]()
        with suppress(DecodingError):
            wanted += [side for side in self.probe_runs() if store.get(side.id) is None]
        is_ready = self.host.engine.loaded(self.run.trace.recipe.model)
        if self.remix is not None or (is_ready and not self.fetching_costs_quota):
            sides = self.ingredient_runs
            wanted += [side for side in sides if self.cursor not in store.logits_of(side.id)]
        return wanted

    @cached_property
    def settings(self) -> Recipe:
        """What the step is judged by."""
        ran = self.run.trace.recipe
        strategy = ran.strategy if self.needs_new_run else self.tried.strategy
        seed = ran.seed if self.tried.seed is None else self.tried.seed
        return self.tried.model_copy(update={"strategy": strategy, "seed": seed})

    @cached_property
    def changed(self) -> bool:
        return not same_settings(self.run.trace.recipe, self.settings)

    @cached_property
    def vocabulary(self) -> Vocabulary | None:
        spec = self.host.engine.registry.loaded_spec(self.run.trace.recipe.model)
        return spec.vocabulary if spec else None

    def piece(self, id: int) -> Piece:
        return self.run.piece(id, self.vocabulary)

    def replay(self, settings: Recipe) -> Replay:
        run = self.run
        return Replay(run.trace, self.logits, settings, self.vocabulary, run.masks)

    @property
    def has_logits(self) -> bool:
        run, position = self.run, self.cursor
        has_mask = not self.settings.constraint or self.vocabulary or position in (run.masks or ())
        return bool(has_mask) and position in self.logits

    @cached_property
    def outcome(self) -> Outcome | None:
        """The step through the page's chain; None while logits that it needs are not stored."""
        try:
            return self.replay(self.settings).at(self.cursor)
        except MissingLogits:
            return None

    @property
    def picked(self) -> int | None:
        strategy = self.settings.strategy
        if self.outcome and strategy.replayable:
            return strategy.pick(self.outcome)
        return self.choice.picked

    @cached_property
    def selected(self) -> int | None:
        """The selected card's place among the stages that run, of which the mask is the first."""
        chain, card = self.settings.chain, self.ui.stage
        if not (0 <= card < len(chain) and chain[card].enabled):
            return None
        return bool(self.settings.constraint) + sum(stage.enabled for stage in chain[:card])

    @cached_property
    def criterion(self) -> Criterion | None:
        outcome, index = self.outcome, self.selected
        if outcome is None or index is None or not outcome.kept[index]:
            return None
        chain = outcome.chain
        return chain.stages[index].criterion(outcome.columns[index], chain.context_of(index))

    @cached_property
    def asked(self) -> tuple[list[int], str]:
        """The tokens that "Why not…" may mean, and a remark on how it was read."""
        row = self.logits.get(self.cursor) if self.ui.why else None
        if row is None:
            return [], ""
        return why.meanings(self.ui.why, self.run, self.vocabulary, len(row))

    @cached_property
    def near_the_cut(self) -> list[int]:
        """The tokens either side of the selected stage's cut, or else of the whole chain's."""
        if not self.ui.cut or (outcome := self.outcome) is None:
            return []
        orders = [(np.argsort(-outcome.columns[0], kind="stable"), outcome.logits)]
        if self.criterion is not None and self.selected is not None:
            orders.insert(0, (self.criterion.tokens, outcome.columns[self.selected + 1]))
        for tokens, after in orders:
            if len(edges := np.flatnonzero(np.diff(after[tokens] > -np.inf))):
                edge = int(edges[-1]) + 1
                near = tokens[max(0, edge - _AROUND_THE_CUT) : edge + _AROUND_THE_CUT]
                return list(near.tolist())
        return []

    @property
    def is_as_recorded(self) -> bool:
        """Whether the trace's own table is the one that is asked for."""
        return not (self.changed or self.ui.cut or self.ui.why or self.ui.rows != ROWS[0])

    @property
    def pick(self) -> Pick | None:
        """How the browser finds the token that is taken; None where only the engine can."""
        strategy = self.settings.strategy
        if not strategy.replayable:
            return "fixed"
        if type(strategy).pick is Strategy.pick:
            return "draw"
        if strategy.is_built_in():
            return "best" if strategy.takes_best else "draw"
        return None

    @property
    def basis_name(self) -> str | None:
        if self.pick is None or self.ui.cut or self.run.trace.model.top or not self.has_logits:
            return None
        step = self.run.id, self.cursor, self.choice.token, self.choice.without
        asked = self.settings.seed, self.pick, self.ui.rows, self.ui.why, self.vocabulary is None
        return labels.digest(
            (step, asked, self.settings.constraint, self.remix is None or self.tried.strategy)
        )

    @property
    def is_previewed(self) -> bool:
        stages = [stage.type for stage in self.settings.chain if stage.enabled]
        return bool(self.basis_name) and all(kind in PREVIEWED for kind in stages)

    def basis(self) -> bytes | None:
        if self.pick is None or (name := self.basis_name) is None:
            return None
        outcome = self.replay(self.settings.model_copy(update={"chain": ()})).at(self.cursor)
        choice = self.choice
        also = [choice.token, choice.picked if self.pick == "fixed" else None, *self.asked[0]]
        source = choice.table.columns[0].label
        rows = partial(self._rows, settings=self.settings)
        return packed_basis(name, outcome, also, self.ui.rows, self.pick, rows, source)

    def _rows(self, table: Table, settings: Recipe) -> tuple[Row, ...]:
        """`settings` are those that made `table`."""
        if (mask := Mask.of(settings.constraint)) is None:
            return rows_of(table, self.piece)
        written = self.run.written(self.cursor)
        reasons = {
            id: mask.why_not(
                written,
                self.run.added(self.piece(id), self.cursor),
                id in self.run.trace.end_tokens,
            )
            for id, logit in zip(table.tokens, table.columns[1].logits, strict=True)
            if logit is None
        }
        return rows_of(table, self.piece, reasons)

    def distribution(self) -> Distribution:
        choice, typed, settings = self.choice, self.recipe.get("chain"), self.settings
        table, picked, recorded = choice.table, choice.picked, self.run.trace.recipe
        if self.is_as_recorded:
            pass
        elif self.ahead and self.is_previewed and settings.constraint == recorded.constraint:
            typed = None  # the browser works this step out for itself, when it gets there
        elif self.outcome:
            picked, near = self.picked, self.near_the_cut
            also = [choice.token, picked, *self.asked[0], *near]
            table = tabulate(
                self.outcome, also, 3 if near else self.ui.rows, table.columns[0].label
            )
        else:
            settings = recorded
        strategy = settings.strategy
        verb = "drawn" if strategy.draws else "taken"
        target = "an allowed token" if settings.constraint else "a bar"
        drawn = Distribution(
            rows=self._rows(table, settings),
            columns=table.columns,
            written=choice.token,
            picked=picked,
            verb="best" if strategy.is_plain and strategy.takes_best else verb,
            cards=tuple(index for index, stage in enumerate(settings.chain) if stage.enabled),
            as_logits=self.ui.scale == "logits",
        )
        if self.offline:
            return drawn
        changes: dict[str, Any] = {
            "live": Live(
                path=str(self.chain_path),
                chain=typed,
                basis=self.basis_name,
                remixed=str(self.ui.at("strategy")) if self.ingredient_runs else None,
            )
        }
        if self.forces_tokens:
            hint = f"Click {target} to force it and go on from there."
            changes |= {"position": self.cursor, "hint": hint}
        return drawn.model_copy(update=changes)

    def explain(self, outcome: Outcome, token: int) -> str:
        """The answer to "Why not…" for `token`."""
        return why_not(outcome, token, self.picked)

    def step_key(self) -> object:
        """All that the panels of this step depend on. While a run grows, they stay as they are."""
        step = self.run.id, self.run.trace.tokens[: self.cursor + 1], self.cursor, self.has_logits
        settings = self.settings, self.recipe.get("chain"), self.vocabulary is None
        return step, settings, self.ui.model_dump(include={*self.ui.looking} - {"cursor"})

    @property
    def can_fetch_logits(self) -> bool:
        offered = self.host.engine.registry.offered
        return offered is None or self.run.trace.recipe.model in offered

    @property
    def fetching_costs_quota(self) -> bool:
        return self.host.engine.metered and self.run.trace.model.top is None

    @property
    def lacks_logits(self) -> bool:
        stateless = self.is_previewed or self.is_as_recorded
        return not self.has_logits if stateless else self.outcome is None

    def caption(self) -> tuple[str, ...]:
        ran = self.run.trace.recipe
        shown = ran if self.lacks_logits else self.settings
        before = labels.fitted(self.run.written(self.cursor).decode(errors="replace")[-80:], 160)
        after = f", after “{' '.join(before.split())}”" if before.strip() else ""
        return *labels.caption(shown), f"Token {self.cursor + 1:,}{after}"

    def facts(self) -> Facts:
        # Loading a model just to redraw what is already recorded would be a surprise.
        wanted = not self.is_as_recorded or self.host.engine.loaded(self.run.trace.recipe.model)
        free = self.can_fetch_logits and not self.fetching_costs_quota
        changes: dict[str, Any] = {"needs_logits": bool(free and wanted and self.lacks_logits)}
        if free and not self.ahead and (missing := self.missing_side_runs()):
            changes = {"needs_logits": True, "needs": " ".join(side.id for side in missing)}
        if not (self.is_as_recorded or self.is_previewed) or self.remix is not None:
            changes["reach"] = _REPLAYED_AHEAD
        return super().facts().model_copy(update=changes)

    def run_key(self) -> object:
        """All that a replay of the whole run depends on. A step leaves it as it is."""
        run = self.run
        return run.edition, tuple(run.trace.tokens), run.forced, repr(self.settings)

    @property
    @cached(LRUCache(REPLAYS_KEPT), key=run_key, lock=threading.Lock())
    def first_change(self) -> tuple[int, int | None] | None:
        """Where the page's settings part from the text. It raises `MissingLogits`."""
        return self.replay(self.settings).first_change(self.run.forced)

    @property
    def may_part(self) -> bool:
        """Whether it is worth asking for `first_change`."""
        run = self.run
        # Tokens that were written under earlier settings may differ from these too.
        inherited = any(
            choice.token != choice.picked and position not in run.forced
            for position, choice in enumerate(run.choices)
        )
        replayable = self.settings.strategy.replayable
        return bool(run.trace.finish) and replayable and (self.changed or inherited)

    def slow_facts(self) -> dict[str, Any]:
        try:
            change = self.first_change if self.may_part else None
        except MissingLogits:
            row = self.run.logits.get(self.cursor)
            fits = row is not None and all_logits_fit(len(row), len(self.run.choices))
            free = self.can_fetch_logits and not self.fetching_costs_quota
            return {"change": None, "needs_logits": self.changed and fits and free}
        return {"change": change[0] if change else None}

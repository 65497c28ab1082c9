"""One step of a run under the settings on the page: the columns, the criterion and "Why not…"."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from markupsafe import Markup

from engine import DecodingError, MissingLogits, Replay
from engine.extend import Criterion, Outcome
from engine.samplers import Table, percent, tabulate
from engine.vocabulary import Piece
from playground.components import controls, why
from playground.components.cards import count, heading, note, token
from playground.figures.canvas import Figure, blank
from playground.figures.columns import columns_figure
from playground.figures.criterion import criterion_figure, readings_figure
from playground.markup import job, join, put, tag
from playground.protocol import Lazy, View, ViewRequest
from playground.runs import StoredRun, same_settings

_AROUND_THE_CUT = 4


@dataclass
class StepView:
    view: View
    request: ViewRequest
    run: StoredRun
    replay: Replay
    position: int
    card: int  # the selected card, counting those that are switched off

    @cached_property
    def changed(self) -> bool:
        """Whether the settings on the page differ from those of the run."""
        return not same_settings(self.run.trace.recipe, self.replay.settings)

    @cached_property
    def selected(self) -> int | None:
        """The selected stage among the enabled ones."""
        chain = self.replay.settings.chain
        if not (0 <= self.card < len(chain) and chain[self.card].enabled):
            return None
        return self.masked + sum(stage.enabled for stage in chain[: self.card])

    @property
    def masked(self) -> bool:
        return self.replay.settings.constraint is not None

    def piece(self, id: int) -> Piece:
        return self.run.piece(id, self.replay.vocabulary)

    def fill(self, rows: int, as_logits: bool, at_cut: bool, asked: str) -> None:
        panels, choices = self.view.panels, self.run.trace.choices
        choice = choices[self.position]
        panels["place"] = join(f"Token {self.position + 1:,} of {len(choices):,}")
        # While a run grows, the step on show stays as it is.
        key = (
            (self.run.id, self.run.trace.tokens[: self.position + 1], self.position, self.selected),
            (self.replay.settings, self.replay.vocabulary is None, self.view.problems),
            (rows, as_logits, at_cut, asked, *map(self.request.canvas, ("stages", "criterion"))),
        )
        if self.request.shows("stages", key):
            return
        try:
            outcome = self.replay.at(self.position)
        except MissingLogits:
            self._fill_recorded(as_logits, asked)
            raise
        strategy = self.replay.settings.strategy
        picked = strategy.pick(outcome) if strategy.replayable else choice.picked
        criterion = self._fill_criterion(outcome)
        found, panels["why"] = why.answer(asked, outcome, picked, self.run, self.position)
        also, remark = [choice.token, picked, *found], outcome.dead_end
        if remark in self.run.trace.warnings:
            remark = None  # it stands under the text already
        if self.view.problems:
            remark = "A setting is not valid, so this shows the run's own settings."
        if at_cut:
            near = self._near_the_cut(outcome, criterion)
            also, rows = also + near, 3 if near else rows
            remark = remark or (
                None if near else "No sampler removes a token here, so there is no cut."
            )
        panels["stages-note"] = note(remark) if remark else join()
        self._draw(tabulate(outcome, also, rows, choice.table.columns[0].label), picked, as_logits)
        drawn = cast(Figure, panels["stages"])
        panels["stages"] = Lazy(key, lambda: drawn)

    def _fill_recorded(self, as_logits: bool, asked: str) -> None:
        panels, choice = self.view.panels, self.run.trace.choices[self.position]
        wait = "This step is shown as recorded. It follows the sliders once the model has loaded."
        panels["stages-note"] = note(wait)
        panels["why"] = join("The answer needs the model to have loaded." if asked else None)
        panels["criterion-head"] = join(heading("The selected sampler"), note(wait))
        panels["criterion"] = blank()
        self._draw(choice.table, choice.picked, as_logits)

    def _draw(self, table: Table, picked: int | None, as_logits: bool) -> None:
        written = self.run.trace.choices[self.position].token
        strategy = self.replay.settings.strategy
        verb = "drawn" if strategy.draws else "taken"
        if strategy.is_plain and strategy.takes_best:
            verb = "best"
        marks = {written: "in the text", picked: verb}
        enabled = [i for i, stage in enumerate(self.replay.settings.chain) if stage.enabled]
        reasons = self._reasons(table)
        self.view.panels["stages"] = columns_figure(
            self.request.canvas("stages"),
            table,
            pieces={id: self.piece(id) for id in table.tokens},
            marks={id: mark for id, mark in marks.items() if id is not None},
            highlight=written,
            as_logits=as_logits,
            on_row=lambda id: (
                None if id in reasons else job("force", position=self.position, token=id)
            ),
            reasons=reasons,
            on_column=[None] * (len(table.columns) - 1 - len(enabled))
            + [put(stage=index) for index in enabled],
        )
        first, last = table.columns[0], table.columns[-1]
        scale = "A bar shows how near a logit is to the best of its column. " if as_logits else ""
        noun = "known token" if first.approximate else "token"
        self.view.panels["stages-caption"] = join(
            tag("b", f"{last.kept:,} of {count(first.kept, noun)} can be picked. "),
            f"{percent(first.unknown)} of the probability is on tokens that the server does not "
            "list; ≈ marks what they could change. " * first.approximate,
            f"{scale}Dashed is before a sampler and filled is after it. "
            f"Click {'an allowed token' if self.masked else 'a bar'} to force it and go on "
            "from there.",
        )

    def _reasons(self, table: Table) -> dict[int, str]:
        """For each masked token, the character that rules it out."""
        if (rule := self.replay.settings.constraint) is None:
            return {}
        language, data = rule.compiled().language, self.run.written(self.position)
        return {
            id: language.why_not(data, self.piece(id), id in self.run.trace.end_tokens)
            for id, logit in zip(table.tokens, table.columns[1].logits, strict=True)
            if logit is None
        }

    def _fill_criterion(self, outcome: Outcome) -> Criterion | None:
        panels, index = self.view.panels, self.selected
        if index is None or not outcome.kept[index]:
            said = (
                "Select a sampler that is switched on." if index is None else "Nothing reaches it."
            )
            panels["criterion-head"] = join(heading("The selected sampler"), note(said))
            panels["criterion"] = blank()
            return None
        stage, before, after = outcome.chain.stages[index], *outcome.columns[index : index + 2]
        criterion = stage.criterion(before, outcome.chain.context_of(index))
        caption = tag(
            "span",
            "Among the known tokens only. " * outcome.chain.partial,
            criterion.caption,
            cls="caption",
        )
        panels["criterion-head"] = heading(f"{stage.title()}: {criterion.quantity}", caption)
        kept = after[criterion.tokens] > -np.inf
        panels["criterion"] = criterion_figure(
            self.request.canvas("criterion"), criterion, kept, self.piece
        )
        return criterion

    def _near_the_cut(self, outcome: Outcome, criterion: Criterion | None) -> list[int]:
        """The tokens either side of the selected stage's cut, or else of the whole chain's."""
        orders = [(np.argsort(-outcome.columns[0], kind="stable"), outcome.logits)]
        if criterion is not None and self.selected is not None:
            orders.insert(0, (criterion.tokens, outcome.columns[self.selected + 1]))
        for tokens, after in orders:
            edges = np.flatnonzero(np.diff(after[tokens] > -np.inf))
            if len(edges):
                edge = int(edges[-1]) + 1
                return list(
                    tokens[max(0, edge - _AROUND_THE_CUT) : edge + _AROUND_THE_CUT].tolist()
                )
        return []

    def fill_over_time(self, legend: Markup) -> None:
        """What needs the chain run at every position, and so must not hold up the chart."""
        self.view.facts.update(change=None, readings=False)
        wait = tag(
            "span", "Where the new settings part shows once the model has loaded.", cls="legend"
        )
        self.view.panels["change"] = wait if self.changed else legend
        if self.run.trace.finish is None:
            self.view.panels["change"] = join()
            return
        # Tokens that were written under earlier settings may differ from these too.
        choices = enumerate(self.run.trace.choices)
        inherited = any(c.token != c.picked and at not in self.run.given for at, c in choices)
        try:
            if self.changed and not self.replay.settings.strategy.replayable:
                self.view.panels["change"] = controls.button(
                    "Run the new settings", job("generate"), cls="redraw"
                )
            elif self.changed or inherited:
                self.view.panels["change"] = self._change()
            self._fill_readings()
        except DecodingError:
            pass  # the quick part of the view has said it already

    def _change(self) -> Markup:
        change = self.replay.first_change(self.run.given)
        if change is None:
            return tag("span", "The new settings would write the same text.", cls="legend")
        position, instead = change
        self.view.facts["change"] = position
        other = "a dead end" if instead is None else token(self.piece(instead))
        return join(
            tag("span", f"Token {position + 1:,} would be ", other),
            controls.button(
                "Regenerate from there", job("redraw", position=position), cls="redraw"
            ),
        )

    def _fill_readings(self) -> None:
        if self.selected is None:
            return
        # From the end, since the samplers' columns are always the last of a table.
        later = self.replay.settings.chain[self.card :]
        choices, column = self.run.trace.choices, -sum(stage.enabled for stage in later)
        tables = [choice.table for choice in choices]
        if self.changed:
            if not tabulate(self.replay.at(0), rows=1).columns[column].readings:
                return
            tables = [tabulate(o, [c.token], 1) for o, c in zip(self.replay, choices, strict=True)]
        series: dict[str, list[float | None]] = {
            name: [table.columns[column].readings.get(name) for table in tables]
            for name in tables[0].columns[column].readings
        }
        if not series:
            return
        if "tau" in series:  # a target surprise is read beside the surprise that was met
            probs = [
                0 if c.token is None else table.columns[column].probs[table.tokens.index(c.token)]
                for table, c in zip(tables, choices, strict=True)
            ]
            series["surprise"] = [abs(math.log2(p)) if p else None for p in probs]
        self.view.facts["readings"] = True
        self.view.panels["readings-head"] = join(
            heading(f"{self.replay.settings.chain[self.card].title()} over time"),
            tag("p", "Along the text above. Click a point to go to its token.", cls="caption"),
        )
        self.view.panels["readings"] = readings_figure(
            self.request.canvas("readings"), series, self.position, lambda at: put(cursor=at)
        )

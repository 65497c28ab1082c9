"""A beam search up to one step: its tree, that step's scores, and the final ranking."""

import itertools
import math
from dataclasses import dataclass, field

from markupsafe import Markup

from engine.records import Hypothesis, Search
from engine.strategies import Beam
from playground.components.cards import note, table, token
from playground.components.strip import token_span
from playground.figures.canvas import Canvas, Figure, plain
from playground.figures.tree import Box, Look, tree_figure
from playground.markup import join, put, tag
from playground.runs import StoredRun

_COLUMN = 140  # pixels
_MARKS = {"live": "", "pruned": "✕", "finished": "■"}


@dataclass
class SearchView:
    run: StoredRun
    greedy: StoredRun | None
    searches: list[Search] = field(init=False)

    def __post_init__(self) -> None:
        self.searches = [step.search for step in self.run.trace.steps if step.search]
        self.by_id = {each.id: each for search in self.searches for each in search.hypotheses}
        choices = (
            [c for c in self.greedy.trace.choices if c.token is not None] if self.greedy else []
        )
        self.greedy_tokens = [choice.token or 0 for choice in choices]
        self.greedy_scores = list(itertools.accumulate(math.log(choice.prob) for choice in choices))
        self.on_greedy = [0]  # the hypotheses that greedy decoding also wrote
        for search, wrote in zip(self.searches, self.greedy_tokens, strict=False):
            same = (
                h.id
                for h in search.hypotheses
                if (h.parent, h.token) == (self.on_greedy[-1], wrote)
            )
            if (found := next(same, None)) is None:
                break
            self.on_greedy.append(found)

    def path(self, id: int) -> list[Hypothesis]:
        found = []
        while id:
            found.append(self.by_id[id])
            id = found[-1].parent
        return found[::-1]

    def chosen(self, step: int, clicked: int | None) -> Hypothesis | None:
        """The one that was clicked, while it is in the tree; or else the result, or the best so
        far.
        """
        own = self.searches[step].hypotheses
        if clicked in self.by_id and len(self.path(clicked)) <= step + 1:
            return self.by_id[clicked]
        if ranking := self.searches[step].ranking:
            return self.by_id[ranking[0].id]
        return max(own, key=lambda each: each.running, default=None)

    def text(self, end: Hypothesis | None) -> Markup:
        path = self.path(end.id) if end else []
        return join(
            token_span(
                self.run,
                each.token,
                "own",
                f"Running score {each.running:.3f}",
                data_action=put(cursor=step, node=each.id),
            )
            for step, each in enumerate(path)
        )

    def fate(self, each: Hypothesis) -> str:
        if each.status == "live":
            return "it goes on"
        if each.cutoff is not None:
            return (
                f"pruned, {each.cutoff - each.running:.2f} under the cut-off of {each.cutoff:.2f}"
            )
        last = self.searches[-1].pool
        return (
            "finished, and in the pool at the end"
            if each.id in last
            else "finished, but pushed out of the pool by better texts"
        )

    def explained(self, each: Hypothesis | None) -> Markup:
        if each is None:
            return join("No token is allowed here.")
        return join(
            token(self.run.piece(each.token)),
            (
                f" has a running score of {each.running:.3f}, normalised {each.score:.3f}: "
                f"{self.fate(each)}."
            ),
        )

    def figure(self, canvas: Canvas, step: int, selected: Hypothesis | None) -> Figure:
        """The last steps that fit. A column is ordered by parent, so no edges cross."""
        colours, first = canvas.colours, max(0, step + 2 - max(3, canvas.width // _COLUMN))
        looks = {
            "live": Look(colours.kept, colours.kept_wash, weight=2),
            "pruned": Look(colours.removed, colours.card, "✕", weight=0.8),
            "finished": Look(colours.accepted, colours.accepted_wash, "■", weight=2),
        }
        boxes, cells, index = [], [], {0: 0}
        if not first:
            boxes, cells = [Box(-1, "prompt", "", "", Look(colours.ink, colours.card))], [(0, 0.0)]
        order = {0: 0}
        for depth, search in enumerate(self.searches[: step + 1], 1):
            own = sorted(search.hypotheses, key=lambda each: (each.group, order[each.parent]))
            order = {each.id: row for row, each in enumerate(own)}
            shown = (
                [each for each in own if depth > first or each.status == "live"]
                if depth >= first
                else []
            )
            for row, each in enumerate(shown):
                label = "◆" * (each.id in self.on_greedy) + self.run.piece(each.token).label
                hover = (
                    f"{plain(label)}<br>running {each.running:.3f}, normalised "
                    f"{each.score:.3f}<br>{self.fate(each)}"
                )
                scores = f"{each.running:.1f} · {each.score:.2f}"
                index[each.id] = len(boxes)
                parent = index[each.parent] if depth > first else -1
                boxes.append(
                    Box(
                        parent,
                        label,
                        scores,
                        f"{each.running:.1f}",
                        looks[each.status],
                        hover,
                        put(node=each.id),
                    )
                )
                cells.append((depth - first, row))
        parent, lowest = (
            index.get(self.on_greedy[-1], -1) if len(self.on_greedy) > first else -1,
            max(r for _, r in cells) + 1,
        )
        for depth in range(
            max(len(self.on_greedy), first, 1), min(step + 1, len(self.greedy_tokens)) + 1
        ):
            assert self.greedy is not None
            label, score = (
                self.greedy.piece(self.greedy_tokens[depth - 1]).label,
                self.greedy_scores[depth - 1],
            )
            look, hover = (
                Look(colours.ink, colours.card, dash="4px,3px"),
                f"{plain(label)}<br>greedy, running {score:.3f}",
            )
            boxes.append(
                Box(parent, f"◆{label}", f"{score:.1f} greedy", f"{score:.1f}", look, hover)
            )
            cells.append((depth - first, lowest))
            parent = len(boxes) - 1
        return tree_figure(canvas, boxes, index.get(selected.id) if selected else None, cells)

    def scores(self, step: int) -> Markup:
        search, rows = self.searches[step], []
        grouped = any(each.group for each in search.hypotheses)
        for each in search.hypotheses:
            tail = "".join(self.run.piece(one.token).label for one in self.path(each.id)[-4:])
            name = join(
                f"{each.group + 1}: " * grouped,
                _MARKS[each.status],
                " ",
                tag("bdi", tail[-15:], cls="token", data_action=put(node=each.id)),
            )
            cls = {"pruned": "bad", "finished": "good"}.get(each.status)
            rows.append(
                [
                    tag("span", name, cls=cls, title=self.fate(each)),
                    f"{each.running:.2f}",
                    f"{each.score:.2f}",
                ]
            )
        cuts = ", ".join(
            dict.fromkeys(f"{h.cutoff:.2f}" for h in search.hypotheses if h.cutoff is not None)
        )
        return join(
            table(["ending", "running", "normalised"], rows),
            note(f"Cut-off: {cuts}. " * bool(cuts), f"In the pool: {len(search.pool)}."),
        )

    def ranking(self) -> Markup:
        finalists, strategy = self.run.trace.beams, self.run.trace.recipe.strategy
        assert isinstance(strategy, Beam)
        if not finalists:
            return note(
                "No text has finished."
                if self.run.trace.finish
                else "It comes when the search ends."
            )
        others = [penalty for penalty in (0, 1, 2) if penalty != strategy.length_penalty]

        def ranks(penalty: float) -> list[int]:
            scores = [each.running / len(each.tokens) ** penalty for each in finalists]
            return [1 + sum(other > score for other in scores) for score in scores]

        rows = [
            [
                str(number),
                tag("bdi", each.text + "…" * (each.finish == "length"), cls="text"),
                *(str(len(each.tokens)), f"{each.running:.2f}", f"{each.score:.3f}"),
                *(f"{rank}{' ▲' if rank < number else ' ▼' * (rank > number)}" for rank in moved),
            ]
            for number, (each, *moved) in enumerate(
                zip(finalists, *map(ranks, others), strict=True), 1
            )
        ]
        if self.greedy and self.greedy.trace.finish in ("stop", "length"):
            length, running = len(self.greedy_scores), self.greedy_scores[-1]
            figures = (str(length), f"{running:.2f}", f"{strategy.normalised(running, length):.3f}")
            rows.append(
                [
                    "◆",
                    tag("bdi", self.greedy.trace.text, cls="text"),
                    *figures,
                    *["" for _ in others],
                ]
            )
        titles = [
            "rank",
            "text",
            "length",
            "running",
            f"÷ length^{strategy.length_penalty:g}",
            *(f"rank at {p}" for p in others),
        ]
        said = (
            "◆ is greedy. The last columns rank these same texts under other length penalties; a "
            "new search could find others."
        )
        return join(table(titles, rows), note(f"{self.searches[-1].ending} {said}"))

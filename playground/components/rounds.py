"""One round of speculation, in three steps: its tree, its mask and each source's guesses."""

from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from engine import Step
from engine.records import DraftNode, Round
from engine.samplers import percent
from engine.strategies import Speculative
from playground.components import controls
from playground.components.cards import card, count, heading, note, token
from playground.figures.canvas import blank, plain
from playground.figures.mask import mask_figure
from playground.figures.tree import Box, Look, tree_figure
from playground.markup import chart, join, put, slot, tag
from playground.palette import Palette
from playground.protocol import Lazy, View, ViewRequest
from playground.runs import StoredRun

PHASES = ("draft", "verify", "accept")
DRAFT, VERIFY, ACCEPT = range(len(PHASES))
_WORDS = {"accepted": "was accepted", "rejected": "was rejected", "unreached": "was never reached"}


def layout() -> Markup:
    tree = card(
        slot("tree-head"),
        slot("tree-says", "caption"),
        chart("tree", "The tree of candidate tokens"),
        slot("tree-legend", "legend"),
        slot("node", "node", aria_live="polite"),
    )
    mask = card(
        heading("Tree attention mask"),
        chart("mask", "What each node attends to"),
        tag(
            "p",
            "A node sees the text and its own ancestors, so one pass checks every branch. "
            "Hover over a row or a node.",
            cls="caption",
        ),
    )
    guesses = card(heading("Top guesses"), slot("guesses"))
    time = card(heading("Where a round's time went", slot("split-source", "legend")), slot("split"))
    columns = [tag("div", each, cls="column") for each in ((tree, time), (mask, guesses))]
    return tag("div", columns, cls="wide-narrow")


def fill_empty(view: View, run: StoredRun) -> None:
    why = "The text ended at its first token, so no round took place." if run.trace.finish else ""
    view.panels.update({name: join() for name in ("place", "tree-legend", "node", "guesses")})
    view.panels.update({"tree-head": heading("Candidate tree"), "tree-says": join(why)})
    view.panels.update(tree=blank(), mask=blank())


def _share(value: float | None) -> str:
    return "" if value is None else percent(value)


@dataclass
class RoundView:
    """Box 0 is the root, box i + 1 is node i, and the model's own token comes last."""

    view: View
    request: ViewRequest
    run: StoredRun
    step: Step
    round: Round
    number: int  # among the rounds, from 0
    phase: int
    clicked: int | None

    def label(self, id: int) -> str:
        return self.run.piece(id).label

    @cached_property
    def own(self) -> int | None:
        """The token that the model added, unless the run ended before it."""
        added = self.step.tokens[len(self.round.accepted) :]
        return added[0] if added else None

    @cached_property
    def selected(self) -> int:
        """The box that was clicked; or else the guess at which the accepted path ended."""
        nodes, last = self.round.nodes, [-1, *self.round.accepted][-1]
        if self.clicked is not None and 0 <= self.clicked < self.shown:
            return self.clicked
        if self.phase != ACCEPT:
            return min(1, len(nodes))
        return 1 + next((index for index, node in enumerate(nodes) if node.parent == last), last)

    @property
    def shown(self) -> int:
        return 1 + len(self.round.nodes) + (self.own is not None and self.phase == ACCEPT)

    def _select(self, box: int) -> dict[str, object]:
        return put(node=[self.run.id, self.number, box % self.shown])

    def boxes(self, colours: Palette) -> list[Box]:
        looks = {
            "accepted": Look(colours.accepted, colours.accepted_wash, "✓", weight=3.5),
            "rejected": Look(colours.removed, colours.removed_wash, "✕"),
            "unreached": Look(colours.rest, colours.page, dash="4px,3px"),
        }
        undecided = Look(colours.muted, colours.card if self.phase == DRAFT else colours.page)
        root, start = self.label(self.round.root), Look(colours.ink, colours.card)
        boxes = [
            Box(
                -1,
                root,
                "last token",
                "root",
                start,
                f"{plain(root)}: the last token",
                self._select(0),
            )
        ]
        for index, node in enumerate(self.round.nodes, 1):
            label, brief = self.label(node.token), _share(node.q)
            detail = " · ".join(filter(None, (node.source, brief)))
            hover = f"{plain(label)}<br>{plain(detail)}"
            if self.phase == VERIFY:
                brief = percent(node.model_p)
                detail = f"model: {brief}"
            look = looks[node.status] if self.phase == ACCEPT else undecided
            boxes.append(
                Box(
                    node.parent + 1,
                    label,
                    detail,
                    brief,
                    look,
                    hover,
                    self._select(index),
                    node.status == "accepted",
                )
            )
        if self.own is not None:
            added = Look(colours.kept, colours.kept_wash, "+", weight=3.5)
            label, parent = self.label(self.own), [-1, *self.round.accepted][-1] + 1
            hover, action = f"{plain(label)}: added by the model", self._select(len(boxes))
            boxes.append(
                Box(
                    parent,
                    label,
                    "the model's own",
                    "own",
                    added if self.phase == ACCEPT else None,
                    hover,
                    action,
                    True,
                )
            )
        return boxes

    def fill(self, rounds: int) -> None:
        panels, strategy = self.view.panels, self.run.trace.recipe.strategy
        assert isinstance(strategy, Speculative)
        first = len(PHASES) * self.number
        phases = {first + n: f"{n + 1} {name}" for n, name in enumerate(PHASES)}
        panels["place"] = join(
            f"Round {self.number + 1:,} of {rounds:,}",
            controls.segments("ui.cursor", "Step of the round", phases),
        )
        rule = f"{strategy.accept} rule" + (
            ", greedy"
            if strategy.greedy
            else ": changes the output" * (strategy.accept == "typical")
        )
        panels["tree-head"] = heading("Candidate tree", tag("span", rule, cls="badge"))
        panels["tree-says"] = self._says()
        panels["tree-legend"] = join(
            "Each guess shows the drafter's probability."
            if self.phase == DRAFT
            else "Each guess shows the model's probability, before any sampler."
            if self.phase == VERIFY
            else "✓ accepted · ✕ rejected · dashed: never reached · + added by the model"
        )
        panels["node"] = join(
            controls.button(
                "▲",
                self._select(self.selected - 1),
                cls="icon",
                aria_label="Previous node",
                data_key="up",
            ),
            controls.button(
                "▼",
                self._select(self.selected + 1),
                cls="icon",
                aria_label="Next node",
                data_key="down",
            ),
            tag("p", self._explained()),
        )
        panels["guesses"] = self._guesses()
        tree, mask = self.request.canvas("tree"), self.request.canvas("mask")
        boxes, key = self.boxes(tree.colours), (self.run.id, self.number, self.phase, self.selected)
        panels["tree"] = Lazy((key, tree), lambda: tree_figure(tree, boxes, self.selected))
        in_pass = boxes[: 1 + len(self.round.nodes)]
        panels["mask"] = Lazy((key, mask), lambda: mask_figure(mask, in_pass, self.selected))

    def _says(self) -> Markup:
        guesses, kept = len(self.round.nodes), len(self.round.accepted)
        if self.phase == DRAFT:
            return join(
                tag("b", f"The drafter offers {count(guesses, 'guess', 'guesses')}. "),
                self.round.remark,
            )
        if self.phase == VERIFY:
            return join(
                tag(
                    "b", f"One pass scores the last token and {count(guesses, 'guess', 'guesses')}."
                )
            )
        ending = (
            "and the run ended there" if self.own is None else "and the model adds one of its own"
        )
        wrote = f"This pass wrote {count(len(self.step.tokens), 'token')}: "
        return join(tag("b", wrote), f"{kept} of {guesses} drafted accepted, {ending}.")

    def _explained(self) -> Markup:
        if not self.selected:
            root = token(self.run.piece(self.round.root))
            return join(
                root,
                " is the last token written. The model has not read it yet, so it is the root.",
            )
        if self.selected > len(self.round.nodes) and self.own is not None:
            return join(
                token(self.run.piece(self.own)),
                f" is the model's own token (p = {percent(self.step.choices[-1].prob)}). The pass "
                "had scored this place anyway, so a round always writes at least one.",
            )
        node = self.round.nodes[self.selected - 1]
        fate = f" {_WORDS[node.status]}: {node.reason}." if self.phase == ACCEPT else ""
        return join(
            token(self.run.piece(node.token)),
            fate,
            " ",
            tag("span", self._numbers(node), cls="legend"),
        )

    def _numbers(self, node: DraftNode) -> str:
        parts = [
            f"{node.source} gives no q"
            if node.q is None
            else f"q = {percent(node.q)} from {node.source}"
        ]
        if self.phase != DRAFT:
            alone = (
                f"{percent(node.model_p) if node.model_p >= 1e-5 else 'under 0.001%'} from the "
                "model"
            )
            same = node.p is None or percent(node.p) == percent(node.model_p)
            parts.append(
                f"p = {alone}"
                if same
                else f"p = {_share(node.p)} after the samplers, {alone} alone"
            )
        return " · ".join(parts)

    def _guesses(self) -> Markup:
        placed = {(node.source, node.token) for node in self.round.nodes}
        rows = [
            tag(
                "p",
                tag("b", each.source),
                [
                    tag(
                        "span",
                        token(self.run.piece(id)),
                        percent(p),
                        cls=None if (each.source, id) in placed else "unused",
                    )
                    for id, p in zip(each.tokens, each.probs, strict=True)
                ],
                cls="shortlist",
            )
            for each in self.round.shortlists
        ]
        unused = "Outlined guesses got no node. " if rows else ""
        return join(tag("div", rows, cls="shortlists"), note(unused, self.run.trace.drafter))

"""One round of speculation, in three steps: its tree, its mask and each source's guesses."""

import functools
from collections.abc import Callable

from markupsafe import Markup

from engine.records import DraftNode
from engine.samplers import percent
from playground.features.speculate.mask import attention_mask
from playground.features.speculate.scene import (
    ACCEPT,
    DRAFT,
    PHASES,
    VERIFY,
    SpeculateScene,
    SpeculateState,
)
from playground.ui import controls, strip
from playground.ui.actions import Reveal, Set
from playground.ui.cards import card, count, heading, note, token
from playground.ui.labels import readable
from playground.ui.markup import figure, join, slot, tag
from playground.ui.state import CURSOR
from playground.ui.svg.tree import Box, Look, tree

_FATES = {"accepted": "was accepted", "rejected": "was rejected", "unreached": "was never reached"}
_LOOKS = {
    "accepted": Look("accepted", "✓", weight=3.5),
    "rejected": Look("removed", "✕"),
    "unreached": Look("rest dashed"),
}
_LEGENDS = {
    DRAFT: "Each guess shows the drafter's probability.",
    VERIFY: "Each guess shows the model's probability, before any sampler.",
    ACCEPT: "✓ accepted · ✕ rejected · dashed: never reached · + added by the model",
}
TREE = figure("tree", "The tree of candidate tokens", "tall")
NODE = slot("node", "node", aria_live="polite")
Draw = Callable[[SpeculateScene], Markup | None]


def layout() -> Markup:
    candidates = card(
        slot("tree-head"),
        strip.near_walker(),
        slot("tree-says", "caption"),
        TREE,
        NODE,
        slot("tree-legend", "legend"),
        cls="leading-picture",
    )
    mask = card(
        heading("Tree attention mask"),
        figure("mask", "What each node attends to"),
        tag(
            "p",
            "A node sees the text and its own ancestors, so one pass checks every branch. "
            "Point at a row or a node.",
            cls="caption",
        ),
    )
    top = card(heading("Top guesses"), slot("guesses"))
    time = card(heading("Where a round's time went", slot("split-source", "legend")), slot("split"))
    columns = [tag("div", each, cls="column") for each in ((candidates, time), (mask, top))]
    return tag("div", columns, cls="wide-narrow")


def in_a_round(draw: Draw) -> Draw:
    """The panel is empty for a run that has no round."""
    return functools.wraps(draw)(lambda scene: draw(scene) if scene.rounds else None)


@in_a_round
def place(scene: SpeculateScene) -> Markup:
    first = len(PHASES) * scene.number
    phases = {first + n: f"{n + 1} {name}" for n, name in enumerate(PHASES)}
    return join(
        f"Round {scene.number + 1:,} of {len(scene.rounds):,}",
        controls.segments(CURSOR, "Step of the round", phases),
    )


def tree_heading(scene: SpeculateScene) -> Markup:
    strategy = scene.strategy
    rule = f"{strategy.accept} rule"
    if strategy.greedy:
        rule += ", greedy"
    elif strategy.accept == "typical":
        rule += ": changes the output"
    return heading("Candidate tree", tag("span", rule, cls="badge"))


def summary(scene: SpeculateScene) -> Markup | None:
    if not scene.rounds:
        ended = "The text ended at its first token, so no round took place."
        return join(ended) if scene.run.trace.finish else None
    offered = count(len(scene.round.nodes), "guess", "guesses")
    if scene.phase == DRAFT:
        return join(tag("b", f"The drafter offers {offered}. "), scene.round.remark)
    if scene.phase == VERIFY:
        return tag("b", f"One pass scores the last token and {offered}.")
    ending = "the run ended there" if scene.added is None else "the model adds one of its own"
    return join(
        tag("b", f"This pass wrote {count(len(scene.step.tokens), 'token')}: "),
        f"{len(scene.round.accepted)} of {len(scene.round.nodes)} drafted accepted, and {ending}.",
    )


@in_a_round
def legend(scene: SpeculateScene) -> Markup:
    return join(_LEGENDS[scene.phase])


def _select(scene: SpeculateScene, box: int) -> Set:
    return SpeculateState.put(node=(scene.number, box % scene.boxes_shown))


def _boxes(scene: SpeculateScene) -> list[Box]:
    def box(parent: int, detail: str, brief: str, look: Look | None, leads: bool) -> Box:
        index = len(boxes)
        id, said, numbers = _explained(scene, index)
        label, key = scene.run.piece(id).label, f"{scene.number} {index}"
        tip = "\n".join(filter(None, [f"{label}{said}", numbers]))
        actions = () if scene.offline else (_select(scene, index), Reveal("node"))
        return Box(key, parent, label, detail, brief, look, tip, actions, leads)

    boxes: list[Box] = []
    boxes.append(box(-1, "last token", "root", Look("ink"), False))
    undecided = Look("muted hollow" if scene.phase == DRAFT else "muted")
    for node in scene.round.nodes:
        brief = "" if node.q is None else percent(node.q)
        detail = " · ".join(filter(None, (node.source, brief)))
        if scene.phase == VERIFY:
            brief = percent(node.model_p)
            detail = f"model: {brief}"
        look = _LOOKS[node.status] if scene.phase == ACCEPT else undecided
        boxes.append(box(node.parent + 1, detail, brief, look, node.status == "accepted"))
    if scene.added is not None:
        added = Look("kept", "+", weight=3.5) if scene.phase == ACCEPT else None
        parent = [-1, *scene.round.accepted][-1] + 1
        boxes.append(box(parent, "the model's own", "own", added, True))
    return boxes


@in_a_round
def candidate_tree(scene: SpeculateScene) -> Markup:
    return tree(scene.width("tree"), _boxes(scene), scene.selected)


@in_a_round
def mask(scene: SpeculateScene) -> Markup:
    in_the_pass = _boxes(scene)[: 1 + len(scene.round.nodes)]
    return attention_mask(scene.width("mask"), in_the_pass, scene.selected)


@in_a_round
def explanation(scene: SpeculateScene) -> Markup:
    id, said, numbers = _explained(scene, scene.selected)
    arrows = [
        controls.button(
            sign, _select(scene, scene.selected + by), cls="icon", aria_label=name, data_key=name
        )
        for sign, by, name in (("▲", -1, "Previous node"), ("▼", 1, "Next node"))
    ]
    words = tag("p", token(scene.run.piece(id)), said, " ", tag("span", numbers, cls="legend"))
    return join(None if scene.offline else arrows, words)


def _explained(scene: SpeculateScene, box: int) -> tuple[int, str, str]:
    """A box's token, the rest of a sentence that begins with it, and its probabilities."""
    round = scene.round
    if not box:
        said = " is the last token written. The model has not read it yet, so it is the root."
        return round.root, said, ""
    if box > len(round.nodes) and scene.added is not None:
        said = (
            f" is the model's own token (p = {percent(scene.step.choices[-1].prob)}). The pass "
            "had scored this place anyway, so a round always writes at least one."
        )
        return scene.added, said, ""
    node = round.nodes[box - 1]
    said = f" {_FATES[node.status]}: {node.reason}." if scene.phase == ACCEPT else ""
    return node.token, readable(said), _probabilities(node, scene.phase)


def _probabilities(node: DraftNode, phase: int) -> str:
    source = node.source
    drafted = f"{source} gives no q" if node.q is None else f"q = {percent(node.q)} from {source}"
    if phase == DRAFT:
        return drafted
    alone = f"{percent(node.model_p) if node.model_p >= 1e-5 else 'under 0.001%'} from the model"
    if node.p is None or percent(node.p) == percent(node.model_p):
        return f"{drafted} · p = {alone}"
    return f"{drafted} · p = {percent(node.p)} after the samplers, {alone} alone"


@in_a_round
def guesses(scene: SpeculateScene) -> Markup:
    placed = {(node.source, node.token) for node in scene.round.nodes}

    def guess(source: str, id: int, p: float) -> Markup:
        cls = None if (source, id) in placed else "unused"
        return tag("span", token(scene.run.piece(id)), percent(p), cls=cls)

    rows = [
        tag(
            "p",
            tag("b", each.source),
            [guess(each.source, id, p) for id, p in zip(each.tokens, each.probs, strict=True)],
            cls="shortlist",
        )
        for each in scene.round.shortlists
    ]
    unused = "Outlined guesses got no node. " if rows else ""
    return join(tag("div", rows, cls="shortlists"), note(unused, scene.run.trace.drafter))

"""The blackboard's tree: a beam search or a mask, stepped through on typed probabilities."""

from typing import NamedTuple

from markupsafe import Markup

from engine.errors import in_field
from engine.samplers import BlackboardTree, percent
from playground.features.learn.scene import LearnScene, LearnState
from playground.ui import controls, strip
from playground.ui.actions import Set
from playground.ui.cards import card, count, heading, note, table
from playground.ui.markup import figure, join, slot, tag
from playground.ui.state import Facts
from playground.ui.svg.tree import Box, Look, tree

at = LearnState.at
_AHEAD, _REMOVED = Look("ink dashed", weight=0.8), Look("removed hollow", "✕", weight=0.8)
_KEPT, _ENDED = Look("kept", weight=2), Look("accepted", "■", weight=2)
_WIDTHS = {width: count(width, "beam") for width in range(1, 7)}


class _Worked(NamedTuple):
    """The method's outcome for each node that it looks at, and its result in words."""

    kept: dict[int, tuple[float, float]]  # the token's probability, and the whole text's
    removed: set[int]
    key: str
    result: Markup


def inputs() -> Markup:
    typed = controls.area(at("tree"), cls="code", rows=8, spellcheck="false")
    allowed = controls.area(at("tree_allowed"), cls="code", rows=3, spellcheck="false")
    first_step = [LearnState.put(cursor=0)]
    methods = {"beam": "Beam search", "mask": "A mask"}
    settings = [
        controls.select(at("tree_method"), "What to work through", methods, data_then=first_step),
        controls.select(
            at("tree_beams"), "Beam width", _WIDTHS, data_show=[at("tree_method"), "beam"]
        ),
    ]
    rule = controls.field(at("tree_allowed"), "The allowed texts, one on each line", allowed)
    return join(
        controls.field(at("tree"), "Indent the tokens that may follow each token", typed),
        tag(
            "div",
            tag("div", settings, cls="tools"),
            tag("div", rule, data_show=[at("tree_method"), "mask"]),
            cls="column",
        ),
    )


def layout() -> Markup:
    return card(
        heading("Step by step", strip.step_buttons(), slot("board-step")),
        figure("board-tree", "The typed tree, up to this step"),
        slot("board-result", aria_live="polite"),
    )


def switch(to_tree: bool) -> Set:
    return LearnState.put(on_tree=to_tree, cursor=0)


def _work(scene: LearnScene) -> tuple[BlackboardTree, _Worked]:
    """While something is wrong it raises, and so the last picture stays."""
    with in_field("tree"):
        board = BlackboardTree.read(scene.ui.tree)
    if scene.ui.tree_method == "beam":
        return board, _search(board, scene.ui.tree_beams)
    with in_field("tree_allowed"):
        return board, _mask(board, board.find(scene.ui.tree_allowed))


def _search(board: BlackboardTree, width: int) -> _Worked:
    steps, nodes = board.beam_search(width), board.nodes
    kept = {n: (nodes[n].conditional, nodes[n].joint) for step in steps for n in step.kept}
    ends = {
        f"Beam search with {count(width, 'beam')}": [n for n in board.leaves if n in kept],
        "Greedy decoding": board.beam_search(1)[-1].kept,
        "The likeliest text of the tree": board.leaves,
    }
    best = {name: board.likeliest_first(found)[0] for name, found in ends.items()}
    rows = [[name, tag("bdi", board.text(n)), f"{nodes[n].joint:.4g}"] for name, n in best.items()]
    key = (
        f"Each step keeps the likeliest {count(width, 'text')}, and ✕ marks the others. A text "
        "that has ended, marked ■, keeps its place, so one fewer goes on."
    )
    pruned = {n for step in steps for n in step.pruned}
    return _Worked(kept, pruned, key, table(["method", "best text", "probability"], rows))


def _mask(board: BlackboardTree, allowed: list[int]) -> _Worked:
    masked, true = board.masked(allowed), board.true_conditional(allowed)
    removed = {n for parent in masked for n in board.children(parent)} - {*masked}
    rows = [
        [
            tag("bdi", board.text(n)),
            *map(percent, (board.nodes[n].joint, min(1, true[n]), min(1, masked[n].joint))),
        ]
        for n in allowed
    ]
    key = (
        "✕ marks a token that leads to no allowed text. The others are scaled up to add up to 1, "
        "and their boxes show the scaled probabilities."
    )
    titles = ["allowed text", "with no mask", "true conditional", "with the mask"]
    kept = {n: (node.conditional, node.joint) for n, node in masked.items()}
    return _Worked(kept, removed, key, table(titles, rows))


def _steps(board: BlackboardTree, worked: _Worked) -> int:
    return max(len(board.nodes[n].words) for n in worked.kept)


def facts(scene: LearnScene) -> Facts:
    ui = scene.ui
    method = _WIDTHS[ui.tree_beams] if ui.tree_method == "beam" else "a mask"
    caption = "A tree of probabilities typed by hand", f"Settings: {method}"
    return Facts(count=_steps(*_work(scene)), caption=caption)


def place(scene: LearnScene) -> Markup:
    steps = _steps(*_work(scene))
    return tag("b", f"Step {min(scene.ui.cursor + 1, steps)} of {steps}")


def drawing(scene: LearnScene) -> Markup:
    board, worked = _work(scene)
    boxes = [Box("start", -1, "start", "", "", Look("ink"))]
    for index, node in enumerate(board.nodes[1:], 1):
        look, (prob, joint) = _AHEAD, (node.conditional, node.joint)
        is_reached = len(node.words) <= scene.ui.cursor + 1
        if is_reached and index in worked.kept:
            look, (prob, joint) = _KEPT if board.children(index) else _ENDED, worked.kept[index]
        elif is_reached and index in worked.removed:
            look = _REMOVED
        detail = f"{prob:.3g}" if look is _AHEAD else f"{prob:.3g} → {joint:.3g}"
        tip = f"{board.text(index)}\nthis token {prob:.4g}, the whole text {joint:.4g}"
        brief = f"{prob if look is _AHEAD else joint:.3g}"
        boxes.append(Box(f"node {index}", node.parent, node.words[-1], detail, brief, look, tip))
    return tree(scene.width("board-tree"), boxes, None)


def result(scene: LearnScene) -> Markup:
    board, worked = _work(scene)
    boxes = (
        "A box gives its token's probability, and after → that of the whole text so far. "
        "A dashed box has not been reached. "
    )
    is_done = scene.ui.cursor + 1 >= _steps(board, worked)
    shown = tag("div", worked.result, cls="scrolls", tabindex=0)
    return join(note(boxes, worked.key), shown if is_done else None)

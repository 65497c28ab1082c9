"""The blackboard's tree: a beam search or a mask, stepped through on typed probabilities."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from engine.errors import in_field, quoted
from engine.samplers import BlackboardTree, percent
from playground.features.learn.scene import LearnScene, LearnState
from playground.ui import controls, strip, svg
from playground.ui.actions import Set
from playground.ui.cards import card, count, heading, note, table
from playground.ui.labels import CHARACTER, fitted
from playground.ui.markup import figure, join, slot, tag
from playground.ui.state import Facts
from playground.ui.svg.arrange import depths
from playground.ui.svg.tree import Box, Look, tree

at = LearnState.at
_AHEAD, _REMOVED = Look("ink dashed", weight=0.8), Look("removed hollow", "✕", weight=0.8)
_KEPT, _ENDED = Look("kept", weight=2), Look("accepted", "■", weight=2)
_UNFINISHED = Look("kept", "?", weight=2)
_COLUMN, _MARGIN = 112, 6  # pixels that `tree` needs for each level, and on each side
_ROW, _BOX, _INDENT, _WIDEST, _NARROWEST = 27, 22, 20, 420, 200  # pixels, in an outline
_WIDTHS = {width: count(width, "beam") for width in range(1, 7)}


class _Worked(NamedTuple):
    """The method's outcome for each node that it looks at, and its result in words."""

    board: BlackboardTree
    kept: dict[int, tuple[float, float]]  # the token's probability, and the whole text's
    removed: set[int]
    key: str
    result: Markup

    @property
    def steps(self) -> int:
        return max(len(self.board.nodes[n].words) for n in self.kept)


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
        tag("p", "Stale: this picture is from before the mistake.", cls="stale"),
        figure("board-tree", "The typed tree, up to this step"),
        slot("board-result", aria_live="polite"),
    )


def switch(to_tree: bool) -> Set:
    return LearnState.put(on_tree=to_tree, cursor=0)


def _work(scene: LearnScene) -> _Worked:
    """While something is wrong it raises, and so the last picture stays."""
    ui = scene.ui
    return _worked(ui.tree, ui.tree_method, ui.tree_beams, ui.tree_allowed)


@functools.lru_cache(maxsize=32)  # every panel and every step of a tree shows the same work
def _worked(text: str, method: str, width: int, allowed: str) -> _Worked:
    with in_field("tree"):
        board = BlackboardTree.read(text)
    if method == "beam":
        return _search(board, width)
    with in_field("tree_allowed"):
        return _mask(board, board.find(allowed))


def _search(board: BlackboardTree, width: int) -> _Worked:
    steps, nodes, unfinished = board.beam_search(width), board.nodes, board.unfinished
    kept = {n: (nodes[n].conditional, nodes[n].joint) for step in steps for n in step.kept}
    ends = {
        f"Beam search with {count(width, 'beam')}": [n for n in board.leaves if n in kept],
        "Greedy decoding": board.beam_search(1)[-1].kept,
        "The likeliest text of the tree": board.leaves,
    }
    rows = []
    for method, found in ends.items():
        best = board.likeliest_first([n for n in found if n not in unfinished] or found)[0]
        text = board.text(best) + (" …" if best in unfinished else "")
        rows.append([method, tag("bdi", text), f"{nodes[best].joint:.4g}"])
    key = (
        f"Each step keeps the likeliest {count(width, 'text')}, and ✕ marks the others. A tie goes "
        "to the earlier line. A token with nothing under it ends its text, which is marked ■ and "
        "keeps its place, so one fewer goes on."
    )
    pruned = {n for step in steps for n in step.pruned}
    result = join(table(["method", "best text", "probability"], rows), _gap(board))
    return _Worked(board, kept, pruned, key, result)


def _gap(board: BlackboardTree) -> Markup | None:
    """What the result cannot say, because the tree does not."""
    if not board.unfinished:
        return None
    likeliest = tag("bdi", quoted(board.text(board.likeliest_first(board.unfinished)[0])))
    return note(
        "The tree does not say what follows ",
        likeliest,
        ", which has no end token. A text like that is marked ? if the search keeps it, and loses "
        "to any finished text. Type the tokens that follow it to compare them.",
    )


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
    return _Worked(board, kept, removed, key, table(titles, rows))


def facts(scene: LearnScene) -> Facts:
    ui = scene.ui
    method = _WIDTHS[ui.tree_beams] if ui.tree_method == "beam" else "a mask"
    caption = "A tree of probabilities typed by hand", f"Settings: {method}"
    return Facts(count=_work(scene).steps, caption=caption)


def place(scene: LearnScene) -> Markup:
    steps = _work(scene).steps
    return tag("b", f"Step {min(scene.ui.cursor + 1, steps)} of {steps}")


def drawing(scene: LearnScene) -> Markup:
    worked = _work(scene)
    board, unfinished = worked.board, worked.board.unfinished
    is_search = scene.ui.tree_method == "beam"
    boxes = [Box("start", -1, "start", "", "", Look("ink"))]
    for index, node in enumerate(board.nodes[1:], 1):
        look, (prob, joint) = _AHEAD, (node.conditional, node.joint)
        is_reached = len(node.words) <= scene.ui.cursor + 1
        if is_reached and index in worked.kept:
            look, (prob, joint) = _KEPT if board.children(index) else _ENDED, worked.kept[index]
            if is_search and index in unfinished:
                look = _UNFINISHED
        elif is_reached and index in worked.removed:
            look = _REMOVED
        detail = f"{prob:.3g}" if look is _AHEAD else f"{prob:.3g} → {joint:.3g}"
        tip = f"{board.text(index)}\nthis token {prob:.4g}, the whole text {joint:.4g}"
        brief = detail if look is _AHEAD else f"→ {joint:.3g}"
        boxes.append(Box(f"node {index}", node.parent, node.words[-1], detail, brief, look, tip))
    room, levels = scene.width("board-tree"), 1 + max(len(node.words) for node in board.nodes)
    has_room = max(3, levels) * _COLUMN + 2 * _MARGIN <= room
    return tree(room, boxes, None) if has_room else _outline(room, boxes)


def _outline(room: int, boxes: Sequence[Box]) -> Markup:
    """One box on each row, indented as it was typed, where the levels do not fit side by side."""
    levels, right = depths([box.parent for box in boxes]), min(room, _WIDEST) - _MARGIN
    indent = min(_INDENT, (right - _NARROWEST) / max(levels))
    places = [(_MARGIN + level * indent, (row + 0.5) * _ROW) for row, level in enumerate(levels)]
    edges, items = [], []
    for box, (x, y) in zip(boxes, places, strict=True):
        look, width = box.look or _AHEAD, right - x
        if box.parent >= 0:
            stem, top = x - indent / 2, places[box.parent][1] + _BOX / 2
            points, weight = [(stem, top), (stem, y), (x, y)], f"stroke-width:{look.weight}"
            edges.append(svg.line(points, look.cls, f"row to {box.key}", style=weight))
        columns = int((width - 18 - 6.2 * len(box.detail)) / CHARACTER)
        item = svg.item(
            f"row {box.key}",
            box.tip or box.label,
            svg.box(0, 0, width, _BOX, "frame"),
            svg.box(-2, 0, width + 4, _BOX + 4, "ring"),
            svg.text(6, 0, fitted(f"{look.mark} {box.label}".strip(), columns), "mono bold"),
            svg.text(width - 6, 0, box.detail, "small muted end"),
            cls=look.cls,
            style=svg.at(x, y),
            data_parent=f"row {boxes[box.parent].key}" if box.parent >= 0 else None,
        )
        items.append(item)
    # Siblings share a stem. The edge to a later one is longer, so it goes underneath.
    return svg.drawing(room, len(boxes) * _ROW, tag("g", edges[::-1]), tag("g", items))


def result(scene: LearnScene) -> Markup:
    worked = _work(scene)
    boxes = (
        "A box gives its token's probability, and after → that of the whole text so far. "
        "A dashed box has not been reached. "
    )
    is_done = scene.ui.cursor + 1 >= worked.steps
    shown = tag("div", worked.result, cls="scrolls", tabindex=0)
    return join(shown if is_done else None, note(boxes, worked.key))

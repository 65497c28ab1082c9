"""The attention mask of one pass over a tree."""

from collections.abc import Sequence

from markupsafe import Markup

from playground.ui import svg
from playground.ui.labels import CHARACTER, fitted
from playground.ui.svg.tree import Box

_LABEL, _TOP = 9, 20  # characters of a row's label; pixels over the first row


def attention_mask(width: int, boxes: Sequence[Box], selected: int | None) -> Markup:
    """Row i marks what node i attends to: the text so far, its ancestors and itself."""
    count = len(boxes)
    labelled = (width - _LABEL * CHARACTER - 10) / (count + 2) >= 12
    left = _LABEL * CHARACTER + 8 if labelled else 2
    cell = min(28, (width - left - 2) / (count + 2))
    size, first = cell - (2 if cell > 8 else 0.5), left + 2 * cell
    visible: list[set[int]] = []
    rows = []
    for index, box in enumerate(boxes):
        visible.append({index, *(visible[box.parent] if index else ())})
        if labelled:
            hidden = [n for n in range(count) if n not in visible[index]]
            empty = [svg.box(first + n * cell, 0, size, size, "cell") for n in hidden]
        else:
            empty = [svg.box(first, 0, count * cell, size, "cell")]
        seen = [
            svg.box(first + n * cell, 0, size, size, "cell self" if n == index else "cell seen")
            for n in sorted(visible[index])
        ]
        row = svg.item(
            box.key,
            box.tip,
            svg.text(left - 4, 0, fitted(box.label, _LABEL), "mono end") if labelled else None,
            empty,
            svg.box(left, 0, 1.5 * cell, size, "cell seen"),
            seen,
            svg.box(left - 1, 0, first + count * cell - left, cell, "outline"),
            actions=box.actions,
            cls=f"{box.look.cls if box.look else ''}{' current' if index == selected else ''}",
            style=svg.at(0, _TOP + (index + 0.5) * cell),
        )
        rows.append(row)
    return svg.drawing(
        width,
        _TOP + count * cell + 2,
        svg.text(left, 8, "text", "small muted"),
        svg.text(max(first, left + 32), 8, "the tree's nodes", "small muted"),
        rows,
    )

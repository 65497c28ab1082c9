"""The attention mask of one pass over a tree."""

from collections.abc import Sequence

from playground.figures.canvas import CHARACTER, MONO, Boxes, Canvas, Figure, Labels, fitted
from playground.figures.tree import Box

_LABEL, _TOP = 9, 20  # characters of a row's label; pixels over the first row


def mask_figure(canvas: Canvas, boxes: Sequence[Box], selected: int | None) -> Figure:
    """Row i marks what node i attends to: the text so far, its ancestors and itself."""
    colours, count = canvas.colours, len(boxes)
    labelled = (canvas.width - _LABEL * CHARACTER - 10) / (count + 2) >= 12
    left = _LABEL * CHARACTER + 8 if labelled else 2
    cell = min(28, (canvas.width - left - 2) / (count + 2))
    size, first = cell - (2 if cell > 8 else 0.5), left + 2 * cell
    cells, rows, names, heads = (
        Boxes(),
        Boxes(live=True),
        Labels("left", MONO),
        Labels("right", size=11),
    )
    cells.trace["marker"]["cornerradius"] = 2 if cell > 8 else 0
    heads.add(left - 3, 8, "text", colours.muted)
    heads.add(max(first, left + 32) - 3, 8, "the tree's nodes", colours.muted)
    visible_slots: list[set[int]] = []
    lights = {}
    for index, box in enumerate(boxes):
        visible_slots.append({index, *(visible_slots[box.parent] if index else ())})
        y, lit = _TOP + (index + 0.5) * cell, colours.ink if index == selected else colours.rest
        if labelled:
            names.add(left - 4, y, fitted(box.label, _LABEL), colours.ink)
            for other in set(range(count)) - visible_slots[index]:
                cells.add(first + other * cell, y, size, size, colours.page)
        else:
            cells.add(first, y, count * cell, size, colours.page)
        cells.add(left, y, 1.5 * cell, size, lit)
        for other in visible_slots[index]:
            look = boxes[other].look
            cells.add(
                first + other * cell, y, size, size, look.line if look and other == index else lit
            )
        span = first + count * cell - left
        rows.add(
            left, y, span, cell, "rgba(0,0,0,0)", box.hover, {**(box.action or {}), "light": index}
        )
        lights[index] = [[left - 1, y - cell / 2, span, cell]]
    traces = [layer.trace for layer in (cells, rows, names, heads)]
    return canvas.drawing(traces, canvas.width, _TOP + count * cell + 2, meta={"lights": lights})

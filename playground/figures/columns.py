"""The main picture: the same tokens, in one column for the model and one after each stage."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine.samplers import Column, Table, percent
from engine.vocabulary import Piece
from playground.figures.canvas import (
    CHARACTER,
    MONO,
    Boxes,
    Canvas,
    Figure,
    Labels,
    Lines,
    describe,
    fitted,
    plain,
)

_HEAD, _ROW, _BAR = 44, 25, 15
_ROOMY, _NARROWEST = 158, 80  # pixels for a column with words, and for one with signs
_CLEAR = "rgba(0,0,0,0)"


def columns_figure(
    canvas: Canvas,
    table: Table,
    pieces: Mapping[int, Piece],
    marks: Mapping[int, str],
    highlight: int | None,
    as_logits: bool = False,
    on_row: Callable[[int], Any] = lambda token: None,
    on_column: Sequence[Any] = (),
    reasons: Mapping[int, str] | None = None,
) -> Figure:
    """`marks` are words by a last bar, the pick last. The two `on_` give what a click does.

    `reasons` say why a token was removed, in the room that it leaves.
    """
    colours, columns = canvas.colours, table.columns
    letters = 16 if canvas.width > 600 else 8
    rank_width = 8 + 7 * len(f"{max(table.ranks, default=1):,}")
    left = rank_width + letters * CHARACTER + 14
    roomy = (canvas.width - left - 78) / len(columns) >= _ROOMY
    margin = 78 if roomy else 12  # for the last column's mark
    span = max(_NARROWEST, (canvas.width - left - margin) / len(columns))
    partial = columns[0].approximate
    width = left + span * len(columns) + margin
    rows: list[int | None] = [*table.tokens, *[None] * bool(_others(columns[0]))]
    height = _HEAD + _ROW * (len(rows) + partial) + 4
    length = _scale(table, as_logits, span - (62 if roomy else 56))

    washes, bars, targets = Boxes(), Boxes(), Boxes(live=True)
    before, gone = Lines(colours.ink, dash="3px,2px"), Lines(colours.removed, dash="3px,2px")
    gaps = Lines(colours.line)
    names, ranks, words = Labels("left", MONO), Labels("left", size=11), Labels("right")

    for index, column in enumerate(columns):
        x, room = left + index * span, int(span / 7.6)
        kept, bits = column_summary(column, first=not index)
        if roomy:
            words.add(
                x,
                12,
                f"<b>{'→ ' if index else ''}{fitted(column.label, room - 2)}</b>",
                colours.ink,
            )
            words.add(x, 29, f"{kept} · {bits}", colours.muted)
        else:
            words.add(x, 8, f"<b>{fitted(column.label, room - 1)}</b>", colours.ink)
            words.add(x, 22, kept, colours.muted)
            words.add(x, 36, bits, colours.muted)
        about = (
            f"{plain(column.label)}<br>{kept}, {'≈ ' * column.approximate}{column.entropy:.3f} bits"
        )
        action = on_column[index - 1] if 0 < index <= len(on_column) else None
        targets.add(x, _HEAD / 2, span, _HEAD, _CLEAR, about, action)

    for row, token in enumerate(rows):
        y = _HEAD + _ROW * (row + 0.5)
        if token is None:
            names.add(
                left - 12,
                y,
                "all the rest" if letters > 8 and not partial else "the rest",
                colours.muted,
            )
        else:
            names.add(left - 12, y, fitted(pieces[token].label, letters), colours.ink)
            unlisted = partial and columns[0].logits[row] is None
            ranks.add(
                rank_width - 4, y, "?" if unlisted else f"{table.ranks[row]:,}", colours.muted
            )
            if token == highlight:
                washes.add(0, y, width, _ROW - 1, colours.kept_wash)
            if row and table.ranks[row] > table.ranks[row - 1] + 1:
                gaps.add((0, y - _ROW / 2), (width, y - _ROW / 2))
        was: float | None = None
        old = 0.0
        for index, column in enumerate(columns):
            x, now = left + index * span, _value(column, row, as_logits)
            new, text = 0.0, ""
            if token is None and as_logits:
                was, now, text = None, None, f"{_others(column):,}{' tokens' * roomy}"
            elif now is not None:
                new, text = length(now, column), _number(now, as_logits)
                text = "≈" * bool(index and column.approximate and not as_logits) + text
                bars.add(x, y, new, _BAR, colours.rest if token is None else colours.kept)
            if was is not None:
                (gone if now is None else before).box(x, y, old, _BAR)
            if index == len(columns) - 1 and token is not None and token in marks:
                sign = "◀" if token == list(marks)[-1] else "◁"
                text += f" <b>{sign} {plain(marks[token])}</b>" if roomy else sign
            reason = (reasons or {}).get(token) if token is not None else None
            if was is not None and now is None and reason:
                words.add(
                    x + old + 5,
                    y,
                    f"✕ {fitted(reason, int((width - x - old) / 6.6) - 3)}",
                    colours.removed,
                )
            elif was is not None and now is None:
                words.add(
                    x + old + 5,
                    y,
                    f"✕ {'removed' if old < span - 80 else 'cut'}{text}",
                    colours.removed,
                )
            elif text:
                words.add(x + max(old, new) + 5, y, text, colours.muted)
            start = x if index else 0
            hover = _hover(column, row, None if token is None else (token, pieces[token]))
            hover += f"<br>Masked: {plain(reason)}" if reason else ""
            targets.add(
                start,
                y,
                x + span - start,
                _ROW,
                _CLEAR,
                hover,
                None if token is None else on_row(token),
            )
            was, old = now, new

    if partial:
        y, unknown = _HEAD + _ROW * (len(rows) + 0.5), columns[0].unknown
        reach = 0 if as_logits else length(unknown, columns[0])
        names.add(left - 12, y, "unknown", colours.muted)
        before.box(left, y, reach, _BAR)
        words.add(
            left + reach + 5,
            y,
            f"{_number(unknown, False)} not listed by the server",
            colours.muted,
        )

    parts = (washes, bars, targets, gaps, before, gone, names, ranks, words)
    return canvas.drawing([part.trace for part in parts], width, height)


def column_summary(column: Column, first: bool = False) -> tuple[str, str]:
    """How many tokens it keeps, and its entropy."""
    about = "≈" * column.approximate
    kept = f"{column.kept:,} known" if first and about else f"{about}{column.kept:,} kept"
    return kept, f"{about}{column.entropy:.1f} bits"


def _number(value: float, as_logits: bool) -> str:
    if as_logits:
        return f"{value:.2f}" if abs(value) < 1e4 else f"{value:.1e}"
    return percent(value) if value >= 1e-4 or value == 0 else "&lt;.01%"


def _others(column: Column) -> int:
    return column.kept - sum(logit is not None for logit in column.logits)


def _value(column: Column, row: int, as_logits: bool) -> float | None:
    """None where the row has been removed. The row after the last token is the tail."""
    if row == len(column.logits):
        return max(0.0, column.tail - column.unknown) if _others(column) else None
    return column.logits[row] if as_logits or column.logits[row] is None else column.probs[row]


def _scale(table: Table, as_logits: bool, room: float) -> Callable[[float, Column], float]:
    """From a value to a bar's length, on one scale for every column."""
    if as_logits:
        # Only differences between logits mean anything, so each column's best is full length.
        def shown(column: Column) -> list[float]:
            return [logit for logit in column.logits if logit is not None] or [0.0]

        deepest = 1.05 * max(1.0, *(max(shown(c)) - min(shown(c)) for c in table.columns))
        return lambda logit, column: room * (1 - (max(shown(column)) - logit) / deepest)
    # It moves in steps, so that a column that a drag leaves alone mostly stays still.
    largest = max(max(column.tail, *column.probs) for column in table.columns)
    full = next((step for step in (0.25, 0.5) if largest <= step), 1.0)
    return lambda prob, column: max(1.0, room * prob / full)


def _hover(column: Column, row: int, token: tuple[int, Piece] | None) -> str:
    if token is None:
        return (
            f"{_others(column):,} other tokens<br>{plain(column.label)}: p = "
            f"{column.tail - column.unknown:.4g}"
        )
    id, piece = token
    logit = column.logits[row]
    standing = "removed" if logit is None else f"p = {column.probs[row]:.4g}, logit {logit:.5g}"
    name = fitted(piece.label, 40)
    return f"<b>{name}</b><br>{describe(id, piece)}<br>{plain(column.label)}: {standing}"

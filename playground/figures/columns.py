"""The main picture: the same tokens, in one column for the model and one after each stage."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine import Column, Piece, Table, percent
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
_NARROWEST, _VALUE, _MARK = 158, 62, 78  # pixels for a column, its number and the last one's mark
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
) -> Figure:
    """`marks` are words beside a token's last bar. The two `on_` give what a click does."""
    colours, columns = canvas.colours, table.columns
    letters = 16 if canvas.width > 600 else 11
    rank_width = 14 + 6.5 * len(f"{max(table.ranks, default=1):,}")
    left = rank_width + letters * CHARACTER + 14
    span = max(_NARROWEST, (canvas.width - left - _MARK) / len(columns))
    width, height = left + span * len(columns) + _MARK, _HEAD + _ROW * (len(table.tokens) + 1) + 4
    length = _scale(table, as_logits, span - _VALUE)

    washes, bars, targets = Boxes(), Boxes(), Boxes(live=True)
    before, gone = Lines(colours.ink, dash="3px,2px"), Lines(colours.removed, dash="3px,2px")
    gaps = Lines(colours.line)
    names, ranks, words = Labels("left", MONO), Labels("left", size=11), Labels("right")

    for index, column in enumerate(columns):
        x, room = left + index * span, int(span / 7.6)
        words.add(
            x, 12, f"<b>{'→ ' if index else ''}{fitted(column.label, room - 2)}</b>", colours.ink
        )
        words.add(x, 29, f"{column.kept:,} kept · {column.entropy:.1f} bits", colours.muted)
        about = f"{plain(column.label)}<br>{column.kept:,} kept, {column.entropy:.3f} bits"
        action = on_column[index - 1] if 0 < index <= len(on_column) else None
        targets.add(x, _HEAD / 2, span, _HEAD, _CLEAR, about, action)

    rows: list[int | None] = [*table.tokens, None]
    for row, token in enumerate(rows):
        y = _HEAD + _ROW * (row + 0.5)
        if token is None:
            names.add(left - 12, y, "all the rest", colours.muted)
        else:
            names.add(left - 12, y, fitted(pieces[token].label, letters), colours.ink)
            ranks.add(rank_width - 4, y, f"{table.ranks[row]:,}", colours.muted)
            if token == highlight:
                washes.add(0, y, width, _ROW - 1, colours.kept_wash)
            if row and table.ranks[row] > table.ranks[row - 1] + 1:
                gaps.add((0, y - _ROW / 2), (width, y - _ROW / 2))
        was: float | None = None
        for index, column in enumerate(columns):
            x, now = left + index * span, _value(column, row, as_logits)
            old, new = (0 if value is None else length(value) for value in (was, now))
            text = ""
            if token is None and as_logits:
                text = f"{_others(column):,} tokens"
                was = now = None
                old = new = 0
            elif now is not None:
                bars.add(x, y, new, _BAR, colours.rest if token is None else colours.kept)
                text = (
                    f"{now:.2f}"
                    if as_logits and abs(now) < 1e4
                    else f"{now:.2g}"
                    if as_logits
                    else percent(now)
                )
            if was is not None:
                (gone if now is None else before).box(x, y, old, _BAR)
            if index == len(columns) - 1 and token is not None and token in marks:
                text = f"{text} <b>◀ {plain(marks[token])}</b>"
            if was is not None and now is None:
                beside = old < span - 100
                words.add(x + (old + 6 if beside else 6), y, f"✕ removed{text}", colours.removed)
            elif text:
                words.add(x + max(old, new) + 6, y, text, colours.muted)
            start = x if index else 0
            hover = _hover(column, row, None if token is None else (token, pieces[token]))
            targets.add(
                start,
                y,
                x + span - start,
                _ROW,
                _CLEAR,
                hover,
                None if token is None else on_row(token),
            )
            was = now

    parts = (washes, bars, targets, gaps, before, gone, names, ranks, words)
    return canvas.drawing([part.trace for part in parts], width, height)


def _others(column: Column) -> int:
    return column.kept - sum(logit is not None for logit in column.logits)


def _value(column: Column, row: int, as_logits: bool) -> float | None:
    """None where the row has been removed. The row after the last token is the tail."""
    if row == len(column.logits):
        return column.tail if _others(column) else None
    return column.logits[row] if as_logits or column.logits[row] is None else column.probs[row]


def _scale(table: Table, as_logits: bool, room: float) -> Callable[[float], float]:
    """From a value to a bar's length, the same in every column."""
    if as_logits:
        logits = [z for column in table.columns for z in column.logits if z is not None] or [0.0]
        low, high = min(logits), max(logits)
        low -= max(1.0, (high - low) / 20, abs(low) * 1e-9)
        return lambda logit: max(1.0, room * ((logit - low) / (high - low)))
    # It moves in steps, so that a column that a drag leaves alone mostly stays still.
    largest = max(max(column.tail, *column.probs) for column in table.columns)
    full = next((step for step in (0.25, 0.5) if largest <= step), 1.0)
    return lambda prob: max(1.0, room * prob / full)


def _hover(column: Column, row: int, token: tuple[int, Piece] | None) -> str:
    if token is None:
        return f"{_others(column):,} other tokens<br>{plain(column.label)}: p = {column.tail:.4g}"
    id, piece = token
    logit = column.logits[row]
    standing = "removed" if logit is None else f"p = {column.probs[row]:.4g}, logit {logit:.5g}"
    name = fitted(piece.label, 40)
    return f"<b>{name}</b><br>{describe(id, piece)}<br>{plain(column.label)}: {standing}"

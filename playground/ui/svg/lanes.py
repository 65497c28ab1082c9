"""Several runs' distributions at one position, side by side."""

from collections.abc import Sequence

from markupsafe import Markup

from engine import Choice
from engine.samplers import percent
from engine.vocabulary import Piece
from playground.ui import svg
from playground.ui.labels import CHARACTER, describe, fitted
from playground.ui.markup import tag

_ROWS, _PITCH, _HEAD = 7, 22, 40
_NARROWEST, _ROOMY = 180, 205  # pixels for one lane
_SCALES = (0.05, 0.1, 0.25, 0.5)  # the probabilities that a full bar may stand for, besides 1


def lanes_drawing(
    width: int, lanes: Sequence[tuple[str, Choice | None, dict[int, Piece]]]
) -> Markup:
    """Dashed is the model's probability, and filled is the lane's own after its samplers."""
    across = max(1, min(len(lanes), width // _NARROWEST))
    span, tall = width / across, _HEAD + _PITCH * (_ROWS + 1) + 8
    full = _full_bar([choice for _, choice, _ in lanes if choice])
    drawn = [
        tag(
            "g",
            svg.text(0, 10, fitted(title, int(span / 7.6)), "bold"),
            _lane(n, choice, pieces, span, full)
            if choice
            else svg.text(0, 27, "It had ended.", "muted"),
            style=svg.at(n % across * span, n // across * tall),
        )
        for n, (title, choice, pieces) in enumerate(lanes)
    ]
    return svg.drawing(width, tall * -(-len(lanes) // across), drawn)


def _full_bar(choices: Sequence[Choice]) -> float:
    """One scale for all lanes, set by single tokens: "the rest" would shrink them to slivers."""
    columns = [choice.table.columns[end] for choice in choices for end in (0, -1)]
    largest = max((prob for column in columns for prob in column.probs), default=1)
    return next((scale for scale in _SCALES if largest <= scale), 1)


def _break(x: float) -> Markup:
    """The slanted gap that marks a bar as longer than it is drawn."""
    return tag("path", d=f"M{x - 3:.1f} 8l6 -16", cls="break")


def _lane(
    number: int, choice: Choice, pieces: dict[int, Piece], span: float, full: float
) -> list[Markup]:
    tokens, first, last = choice.table.tokens, choice.table.columns[0], choice.table.columns[-1]
    letters = 10 if span >= _ROOMY else 8
    left, room = letters * CHARACTER + 8, span - letters * CHARACTER - 78
    about_sign = "≈" if last.approximate else ""
    summary = f"{about_sign}{last.kept:,} kept · {about_sign}{last.entropy:.1f} bits"

    def importance(row: int) -> tuple[bool, float]:
        return tokens[row] == choice.token, max(first.probs[row], last.probs[row])

    rows = sorted(sorted(range(len(tokens)), key=importance, reverse=True)[:_ROWS])
    parts = [svg.text(0, 27, summary, "muted")]
    for place, row in enumerate([*rows, None]):
        if row is None:
            before, after = (
                column.tail + sum(p for other, p in enumerate(column.probs) if other not in rows)
                for column in (first, last)
            )
            label, about, taken = "the rest", "all other tokens", False
            if first.approximate:
                about += f", {percent(first.unknown)} of it unknown"
        else:
            before, after, piece = first.probs[row], last.probs[row], pieces[tokens[row]]
            label, about = piece.label, describe(tokens[row], piece)
            taken = tokens[row] == choice.token
        said = "unknown" if last.approximate and row is None else "✕"
        if after:
            said = about_sign + (percent(after) if after >= 1e-4 else "<0.01%")
        tip = [label, about, f"{first.label}: {percent(before)}"]
        filled, dashed = (room * min(1, prob / full) for prob in (after, before))
        bar = svg.item(
            f"{number} {place}",
            "\n".join([*tip, f"after the samplers: {about_sign}{percent(after)}"]),
            svg.box(0, 0, span - 8, _PITCH - 1, "outline wash" if taken else "outline"),
            svg.text(left - 5, 0, fitted(label, letters), "mono end"),
            svg.box(left, 0, filled, 13, "filled"),
            svg.box(left, 0, dashed, 13, "before"),
            _break(left + 0.8 * room) if max(before, after) > full + 1e-9 else None,
            svg.text(
                left + max(filled, dashed) + 5,
                0,
                f"{said} ◀" if taken else said,
                "toned removed" if said == "✕" else "muted",
            ),
            cls="rest" if row is None else "kept",
            style=svg.at(0, _HEAD + _PITCH * (place + 0.5)),
        )
        parts.append(bar)
    return parts

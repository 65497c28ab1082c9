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


def lanes_drawing(
    width: int, lanes: Sequence[tuple[str, Choice | None, dict[int, Piece]]]
) -> Markup:
    """Dashed is the model's probability, and filled is the lane's own after its samplers."""
    across = max(1, min(len(lanes), width // _NARROWEST))
    span, tall = width / across, _HEAD + _PITCH * (_ROWS + 1) + 8
    drawn = [
        tag(
            "g",
            svg.text(0, 10, fitted(title, int(span / 7.6)), "bold"),
            _lane(n, choice, pieces, span) if choice else svg.text(0, 27, "It had ended.", "muted"),
            style=svg.at(n % across * span, n // across * tall),
        )
        for n, (title, choice, pieces) in enumerate(lanes)
    ]
    return svg.drawing(width, tall * -(-len(lanes) // across), drawn)


def _lane(number: int, choice: Choice, pieces: dict[int, Piece], span: float) -> list[Markup]:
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
            said = about_sign + (percent(after) if after >= 1e-4 else "<.01%")
        tip = [label, about, f"{first.label}: {percent(before)}"]
        bar = svg.item(
            f"{number} {place}",
            "\n".join([*tip, f"after the samplers: {about_sign}{percent(after)}"]),
            svg.box(0, 0, span - 8, _PITCH - 1, "outline wash" if taken else "outline"),
            svg.text(left - 5, 0, fitted(label, letters), "mono end"),
            svg.box(left, 0, after * room, 13, "filled"),
            svg.box(left, 0, before * room, 13, "before"),
            svg.text(
                left + max(before, after) * room + 5,
                0,
                f"{said} ◀" if taken else said,
                "toned removed" if said == "✕" else "muted",
            ),
            cls="rest" if row is None else "kept",
            style=svg.at(0, _HEAD + _PITCH * (place + 0.5)),
        )
        parts.append(bar)
    return parts

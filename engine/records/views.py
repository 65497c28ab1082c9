"""A run's tokens as the rows of a table, and as a coloured strip for a notebook."""

import codecs
import math
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from engine.records.choice import Choice
from engine.samplers.maths import percent
from engine.vocabulary import Piece, visible

# Each column with its pandas dtype. From `prob` on, they describe the distribution after the chain.
TOKEN_COLUMNS = {
    "position": "int64",
    "id": "int64",
    "token": "str",
    "text": "str",
    "forced": "bool",
    "logprob": "float64",
    "rank": "Int64",
    "prob": "float64",
    "kept": "int64",
    "entropy_bits": "float64",
    "approximate": "bool",
    "removed_by": "string",
}
_DARKEST_BITS = 8
_TOKEN = Markup(
    '<span title="{title}" style="background:rgba(242,182,50,{shade:.2f});border-radius:3px;'
    'margin-right:1px;padding:1px 0;{underline}">{label}</span>'
)
_FORCED = "border-bottom:2px solid #8f66d9"
_STRIP = Markup(
    '<div><div dir="auto" style="font-family:monospace;line-height:1.8;white-space:pre-wrap;'
    'overflow-wrap:anywhere">{tokens}</div>{notes}</div>'
)
_NOTE = Markup('<div style="font-size:0.85em;opacity:0.75">{}</div>')


def token_rows(
    choices: Sequence[Choice], pieces: Mapping[int, Piece], lead: bytes = b""
) -> list[dict[str, Any]]:
    """`token` shows white space and parts of characters. The `text` column joins to the output."""
    decoder, rows = codecs.getincrementaldecoder("utf-8")("replace"), []
    for position, choice in enumerate(choices):
        if choice.token is None:
            continue
        piece, last = pieces[choice.token], choice.table.columns[-1]
        added = piece if position else piece.without(lead)
        text = "" if piece.special else decoder.decode(added.data)
        model = (choice.forced, choice.logprob, choice.rank)
        chain = (choice.prob, last.kept, last.entropy, last.approximate, choice.removed_by)
        values = (position, choice.token, piece.label, text, *model, *chain)
        rows.append(dict(zip(TOKEN_COLUMNS, values, strict=True)))
    return rows


def token_strip(
    choices: Sequence[Choice], pieces: Mapping[int, Piece], notes: Sequence[str]
) -> str:
    """HTML with inline styles and no script, which reads on a light or a dark page."""
    spans = [_span(choice, pieces[choice.token]) for choice in choices if choice.token is not None]
    legend = "A stronger colour is a more surprising token. Hover over one for its probability."
    if any(choice.forced for choice in choices):
        legend += " Underlined tokens were forced."
    lines = Markup().join(_NOTE.format(note) for note in (legend, *notes))
    return str(_STRIP.format(tokens=Markup().join(spans), notes=lines))


def _span(choice: Choice, piece: Piece) -> Markup:
    title, shade = f"{piece.label} (id {choice.token})", 1.0
    if choice.logprob is not None:
        logprob = min(0.0, choice.logprob)
        shade = min(1.0, abs(logprob) / math.log(2) / _DARKEST_BITS)
        title += f": {percent(math.exp(logprob))} from the model"
    label = " ".join(visible(word) for word in piece.data.split(b" ")).replace("↵", "↵\n")
    return _TOKEN.format(
        title=f"{title}, {percent(choice.prob)} after the samplers",
        shade=0.75 * shade,
        underline=_FORCED if choice.forced else "",
        label=label or piece.label,
    )

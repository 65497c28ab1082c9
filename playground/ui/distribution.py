"""The main picture, as data: the same tokens in a column for the model and one after each stage.

The browser draws it (assets/js/distribution.js). While a slider moves it also works the columns
out itself, from a `Basis` (assets/js/preview.js).
"""

import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from engine.extend import Frozen, Outcome
from engine.samplers import Column, Table, contenders, rank_of, tabulate
from engine.vocabulary import Piece
from playground.ui.labels import describe

# The stages that keep the order of the logits and cut only from the end.
PREVIEWED = ("temperature", "top_k", "top_p", "min_p")
Pick = Literal["draw", "best", "fixed"]  # "fixed": stored logits cannot say, so the pick stays


class Row(Frozen):
    id: int
    label: str
    about: str
    rank: int
    reason: str = ""  # why the mask removed it, if it did


class Live(Frozen):
    """What the browser needs to keep a distribution in step with the sliders."""

    path: str  # of the chain in the state
    chain: Any  # the chain that the columns are right for; None if they are right for none
    basis: str | None  # names the basis that previews other chains, if there is one
    remixed: str | None = None  # the path of a strategy whose sliders the engine follows


class Distribution(Frozen):
    rows: tuple[Row, ...]
    columns: tuple[Column, ...]
    written: int | None  # the token that is in the text
    picked: int | None  # the token that these settings take
    verb: str  # how they take it, as in "drawn"
    cards: tuple[int, ...]  # for each stage's column, its place in the chain
    position: int | None = None  # at which a click forces a token; None if a click does nothing
    as_logits: bool = False
    hint: str = ""  # the end of the caption
    live: Live | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def rows_of(
    table: Table, piece: Callable[[int], Piece], reasons: Mapping[int, str] | None = None
) -> tuple[Row, ...]:
    return tuple(
        Row(
            id=id,
            label=(found := piece(id)).label,
            about=describe(id, found),
            rank=rank,
            reason=(reasons or {}).get(id, ""),
        )
        for id, rank in zip(table.tokens, table.ranks, strict=True)
    )


class Basis(Frozen):
    """One step before any sampler. Each tuple has an entry for each row."""

    name: str
    rows: tuple[Row, ...]
    columns: tuple[Column, ...]  # the model's, and the mask's if there is one
    places: tuple[int | None, ...]  # among the sorted logits; None for a removed token
    noise: tuple[float | None, ...]  # for the tokens that can win the draw
    shown: tuple[bool, ...]  # False for a token that gets its row only by being picked
    pick: Pick


def packed_basis(
    name: str,
    outcome: Outcome,
    also: Iterable[int | None],
    count: int,
    pick: Pick,
    rows: Callable[[Table], tuple[Row, ...]],
    source: str,
) -> bytes:
    """A `Basis`, then the logits that are left, in falling order. `outcome` has no samplers.

    Two 32-bit numbers come first: the length of the JSON, and the bytes in a logit. `also`,
    `count` and `source` are as in `tabulate`.
    """
    logits, context = outcome.logits, outcome.chain.context
    noise = contenders(logits, context.seed, context.position) if pick == "draw" else {}
    always = set(also)
    table = tabulate(outcome, [*always, *noise], count, source)
    places = [
        None if logit is None else (rank_of(logits, id) if outcome.chain.masked else rank) - 1
        for id, rank, logit in zip(table.tokens, table.ranks, table.columns[-1].logits, strict=True)
    ]
    best = 5 if outcome.chain.masked else 3  # the best that are left always get a row
    basis = Basis(
        name=name,
        rows=rows(table),
        columns=table.columns,
        places=tuple(places),
        noise=tuple(map(noise.get, table.tokens)),
        shown=tuple(
            id in always or rank <= count or (place is not None and place < best)
            for id, rank, place in zip(table.tokens, table.ranks, places, strict=True)
        ),
        pick=pick,
    )
    left = logits[logits > -np.inf]
    narrow = left.astype("<f4")
    # A model's logits are float32. Those that a strategy or the blackboard made may need more.
    values = narrow if np.array_equal(narrow, left) else left.astype("<f8")
    header = basis.model_dump_json().encode()
    header += b" " * (-len(header) % 8)  # so that the browser can read the numbers in place
    sizes = struct.pack("<II", len(header), values.itemsize)
    return sizes + header + np.sort(values)[::-1].tobytes()

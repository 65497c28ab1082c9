"""Whether some settings could have written a scored text."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from engine.decoding.path import Specials, first_stop
from engine.errors import quoted
from engine.options import Frozen
from engine.records.obstacle import Obstacle
from engine.records.recipe import Recipe
from engine.strategies import Score
from engine.vocabulary import Piece


class Verdict(Frozen):
    """`position` is that of the first impossible token, and `cause` is its obstacle's."""

    OTHER_SPLITS: ClassVar[str] = (
        "The model could have split the same text into other tokens, which have other "
        "probabilities. If you have the token ids, score those."
    )

    possible: bool
    position: int | None = None
    cause: str | None = None
    message: str
    unfinished: bool = False  # every token is possible, but the constraint needs more
    # Every impossible position, as far as the first one at which the text leaves the constraint.
    impossible: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        obstacles: Mapping[int, Obstacle],
        pieces: Sequence[Piece],
        ends: Sequence[bool],
        settings: Recipe,
        lead: bytes = b"",
    ) -> "Verdict":
        """`pieces` are the text's tokens, and `ends` says which of them are end tokens."""
        added = [*(piece.without(lead) for piece in pieces[:1]), *pieces[1:]]
        found = {**obstacles, **_stop_obstacle(added, ends, settings)}
        impossible = []
        for position in sorted(found):
            impossible.append(position)
            if found[position].cause == "mask":
                break
        if not impossible:
            return cls._with_no_obstacle(added, settings)
        first = impossible[0]
        return cls(
            possible=False,
            position=first,
            cause=found[first].cause,
            message=f"{_subject(settings)} could not have written token {first + 1:,}, "
            f"“{pieces[first].label}”. {found[first].reason}",
            impossible=tuple(impossible),
        )

    @classmethod
    def _with_no_obstacle(cls, pieces: Sequence[Piece], settings: Recipe) -> "Verdict":
        written = b"".join(piece.data for piece in pieces if not piece.special)
        language = settings.constraint.compiled().language if settings.constraint else None
        if language is None or language.may_stop(written) or language.cut(written):
            return cls(possible=True, message=f"{_subject(settings)} could have written this text.")
        return cls(
            possible=True,
            unfinished=True,
            message=f"{_subject(settings)} could have begun with this text, but the constraint "
            f"does not let it end here: it expects {language.expected(written)}. A length limit or "
            "a stop string may have cut it off.",
        )


def _subject(settings: Recipe) -> str:
    """A text is judged on the model's own logits, which some strategies would have changed."""
    strategy = settings.strategy
    writer = strategy.under if isinstance(strategy, Score) else strategy
    if not writer.replaces_logits:
        return "These settings"
    return f"With {writer.title or writer.type} switched off, these settings"


def _stop_obstacle(
    pieces: Sequence[Piece], ends: Sequence[bool], settings: Recipe
) -> dict[int, Obstacle]:
    """Where the text goes on, though a run would have stopped."""
    strings, data, last = tuple(stop.encode() for stop in settings.stop), b"", len(pieces) - 1
    specials: Specials = ()
    language = settings.constraint.compiled().language if settings.constraint else None
    for position, piece in enumerate(pieces):
        if ends[position]:
            reason = f"The end token {piece.label} before it would have ended the run."
            return {} if position == last else {position + 1: Obstacle(cause="stop", reason=reason)}
        if piece.special:
            specials = (*specials, (len(data), piece.data))
        else:
            data += piece.data
        if language is not None and (cut := language.cut(data)):
            # A run's tokens end with the one that is cut, but its text does not.
            first = position if isinstance(settings.strategy.given_text, str) else position + 1
            reason = f"A run would have ended after {quoted(data[: cut[0]].split()[-1].decode())}"
            reason += ", where the text reaches the constraint's limit."
            return {first: Obstacle(cause="stop", reason=reason)} if first <= last else {}
        if (match := first_stop(strings, data, specials)) is None:
            continue
        stop = f"stop string {match[1].decode()!r}"
        if position < last:
            reason = f"The {stop} before it would have ended the run."
            return {position + 1: Obstacle(cause="stop", reason=reason)}
        # A run's tokens end with those of its stop string, but its text does not.
        if isinstance(settings.strategy.given_text, str):
            reason = f"It completes the {stop}, which is always cut from a run's text."
            return {position: Obstacle(cause="stop", reason=reason)}
    return {}

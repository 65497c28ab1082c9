"""Whether some settings could have written a scored text."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from engine.decoding.path import Specials, first_stop
from engine.options import Frozen
from engine.records.obstacle import Obstacle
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
    # Every impossible position, as far as the first one at which the text leaves the constraint.
    impossible: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        obstacles: Mapping[int, Obstacle],
        pieces: Sequence[Piece],
        ends: Sequence[bool],
        stops: Sequence[str],
    ) -> "Verdict":
        """`pieces` are the text's tokens, and `ends` says which of them are end tokens."""
        found = {**obstacles, **_after_the_ending(pieces, ends, stops)}
        impossible = []
        for position in sorted(found):
            impossible.append(position)
            if found[position].cause == "mask":
                break
        if not impossible:
            return cls(possible=True, message="These settings could have written this text.")
        first = impossible[0]
        return cls(
            possible=False,
            position=first,
            cause=found[first].cause,
            message=f"These settings could not have written token {first + 1:,}, "
            f"{pieces[first].label}. {found[first].reason}",
            impossible=tuple(impossible),
        )


def _after_the_ending(
    pieces: Sequence[Piece], ends: Sequence[bool], stops: Sequence[str]
) -> dict[int, Obstacle]:
    """The token, if there is one, that follows the place where a run would have stopped."""
    strings, data = tuple(stop.encode() for stop in stops), b""
    specials: Specials = ()
    for position, piece in enumerate(pieces[:-1]):
        if ends[position]:
            reason = f"The end token {piece.label} before it would have ended the run."
            return {position + 1: Obstacle(cause="stop", reason=reason)}
        if piece.special:
            specials = (*specials, (len(data), piece.data))
        else:
            data += piece.data
        if match := first_stop(strings, data, specials):
            reason = f"The stop string {match[1].decode()!r} before it would have ended the run."
            return {position + 1: Obstacle(cause="stop", reason=reason)}
    return {}

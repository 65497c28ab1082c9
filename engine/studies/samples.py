"""Many samples of one recipe: where they part, and a vote on their answers (Wang et al., 2022)."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from pydantic import PositiveInt

from engine.constraints.language import split
from engine.errors import look_up, validated
from engine.models.prefix_cache import common_length
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.studies.base import Study, together
from engine.studies.metrics import words


class Segment(Frozen):
    """A stretch of tokens that `samples` share. Segment 0 is what all of them begin with."""

    parent: int
    text: str
    samples: tuple[int, ...]


class Samples(Frozen):
    texts: tuple[str, ...]
    branches: tuple[Segment, ...]


def _last_number(text: str) -> str:
    found = re.findall(r"(?:(?<![\w)])-)?[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?", text)
    number = found[-1].replace(",", "") if found else ""
    return number.rstrip("0").rstrip(".") if "." in number else number


EXTRACTORS: dict[str, Callable[[str], str]] = {
    "last number": _last_number,
    "first word": lambda text: "".join(words(text)[:1]),
    "last word": lambda text: "".join(words(text)[-1:]),
    "last line": lambda text: " ".join(words(text.strip().rpartition("\n")[2])),
    "whole text": lambda text: " ".join(words(text)),
}


@validated
def vote(texts: Sequence[str], extractor: str) -> list[tuple[str, int]]:
    """Answers, the commonest first. A text with no answer casts no vote."""
    return Counter(
        filter(None, map(look_up(EXTRACTORS, extractor, "extractor"), texts))
    ).most_common()


@validated
def samples(engine: Engine, recipe: Recipe, count: PositiveInt) -> Study[Samples]:
    """`count` texts from consecutive seeds, and the tree of what they share."""
    first, vocabulary = engine.plan(recipe).recipe.seed or 0, engine.spec(recipe.model).vocabulary
    traces = yield from together(
        engine, [recipe.replace(seed=(first + n) % 2**53) for n in range(count)], 0
    )
    outputs, branches = [trace.tokens for trace in traces], list[Segment]()

    def grow(parent: int, members: list[int], start: int) -> None:
        leader = outputs[members[0]]
        end = min(common_length(leader, outputs[other]) for other in members)
        # A character that the samples part inside goes to the branch that completes it.
        before, through = (
            split(b"".join(map(vocabulary.bytes_of, leader[:n])))[0] for n in (start, end)
        )
        text = through[len(before) :].decode(errors="replace")
        branches.append(Segment(parent=parent, text=text, samples=members))
        number, ways = len(branches) - 1, dict[int, list[int]]()
        for member in (each for each in members if len(outputs[each]) > end):
            ways.setdefault(outputs[member][end], []).append(member)
        for way in sorted(ways.values(), key=len, reverse=True):
            grow(number, way, end)

    grow(-1, list(range(count)), 0)
    return Samples(texts=[trace.text for trace in traces], branches=branches)

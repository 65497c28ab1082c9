"""Many samples of one recipe: where they part, and a vote on their answers (Wang et al., 2022)."""

from pydantic import PositiveInt

from engine.constraints.language import split
from engine.errors import validated
from engine.models.prefix_cache import common_length
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.studies.answers import is_cut_off, vote
from engine.studies.base import Study, together


class Segment(Frozen):
    """A stretch of tokens that `samples` share. Segment 0 is what all of them begin with."""

    parent: int
    text: str
    samples: tuple[int, ...]


class Samples(Frozen):
    texts: tuple[str, ...]
    branches: tuple[Segment, ...]
    cut_off: tuple[int, ...] = ()  # the places of the texts that did not reach their end

    def vote(self, extractor: str) -> list[tuple[str, int]]:
        """Answers, the commonest first. Only the texts that reached their end vote."""
        ended = [text for place, text in enumerate(self.texts) if place not in self.cut_off]
        return vote(ended, extractor)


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
    cut_off = [place for place, trace in enumerate(traces) if is_cut_off(str(trace.finish))]
    return Samples(texts=[trace.text for trace in traces], branches=branches, cut_off=cut_off)

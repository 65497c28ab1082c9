"""Backtracking: a listed phrase is taken back, and its first token drawn again without it."""

import re
from collections import defaultdict

from pydantic import field_validator

from engine.errors import DecodingError
from engine.limits import bounded_text
from engine.models.tree import Request, Scores
from engine.options import parameter
from engine.samplers.maths import without
from engine.steps import Rewind, Step
from engine.strategies.base import Strategy
from engine.strategies.path import Path
from engine.strategies.run import Move, Rounds, Run

_REWINDS = 8  # for each token of the length limit, before it gives up


class Backtrack(Strategy):
    """On writing a listed phrase, in any case, it rewinds to the phrase's start and draws again."""

    title = "Backtrack"
    type: str = "backtrack"
    phrases: tuple[str, ...] = parameter(("the",), "Found inside words too.", min_length=1)

    @field_validator("phrases")
    @classmethod
    def _usable(cls, phrases: tuple[str, ...]) -> tuple[str, ...]:
        bounded_text(" ".join(phrases))
        if "" in phrases:
            raise DecodingError("A phrase cannot be empty.")
        return phrases

    def _found(self, before: Path, after: Path) -> tuple[int, str] | None:
        """The first byte and the text of a phrase that the newest token completed."""
        text, known = (path.data.decode(errors="surrogateescape") for path in (after, before))
        whole = len(known) - len(before.partial)
        for start in range(max(0, whole - max(map(len, self.phrases))), len(text)):
            for phrase in self.phrases:
                if start + len(phrase) > whole and (
                    found := re.compile(re.escape(phrase), re.IGNORECASE).match(text, start)
                ):
                    return len(text[:start].encode(errors="surrogateescape")), found[0]
        return None

    @property
    def resumable(self) -> bool:
        return False

    def rounds(self, run: Run) -> Rounds[None]:
        path, logits = yield from run.begin(self.pick)
        base, patience, phrase = run.tip, _REWINDS * path.room, ""
        trail = [(path, base)]  # each text so far, and the node that ends it
        tried: dict[tuple[int, ...], list[int]] = defaultdict(list)
        while not path.finish:
            banned = tuple(tried.get(path.tokens, ()))
            outcome = path.chain.apply(without(logits, banned))
            after, choice = run.write(path, logits, outcome, self.pick(outcome))
            if banned:
                choice = choice.instead_of("Model, rewound", logits, without=banned)
            exhausted = bool(banned and outcome.dead_end)
            if found := self._found(path, after):
                start, phrase = found
                while len(trail) > 1 and len(trail[-1][0].data) > start:
                    trail.pop()
            elif exhausted and len(trail) > 1:  # all that can follow the last token leads to one
                trail.pop()
            else:
                if exhausted:
                    after = after.ended("dead_end", f"Every way on leads to {phrase!r}.")
                yield Move(after, Step(position=len(path.tokens), choices=(choice,)), True)
                if not (path := after).finish:
                    logits = yield from run.score_next(path.tokens[-1])
                    trail.append((path, run.tip))
                continue

            path, node = trail[-1]
            abandoned = after.tokens[len(path.tokens) :]
            tried[path.tokens].append(abandoned[0])
            if not (patience := patience - 1):
                path = path.ended("dead_end", f"It gave up: {phrase!r} kept coming back.")
            rewind = Rewind(tokens=abandoned, phrase=phrase)
            yield Move(path, Step(position=len(path.tokens), choices=(), rewind=rewind), True)
            if node and base and node is not run.tip:  # a twin of the node brings its logits back
                run.tip = run.tree.add(node.token, node.parent)
                run.tree.keep(base, run.tip)
                trail[-1] = (path, run.tip)
                scores: Scores = yield Request(run.tree, [run.tip])
                logits = scores.logits[0]

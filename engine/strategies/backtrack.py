"""Backtracking: a listed phrase is taken back, and its first token drawn again without it."""

import re
from collections import defaultdict

from pydantic import field_validator

from engine.extend import (
    Branch,
    Choice,
    DecodingError,
    Detail,
    Path,
    Rounds,
    Run,
    Strategy,
    TokenLabel,
    parameter,
)
from engine.limits import bounded_text
from engine.records import Rewind

_REWINDS = 8  # for each token of the length limit, before it gives up


class Backtrack(Strategy):
    """On writing a listed phrase, in any case, it rewinds to the phrase's start and draws again."""

    title = "Backtrack"
    resumable = False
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

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        drawn = super().reason(choice, detail, label)
        if not choice.without:
            return drawn
        tried = f"{len(choice.without):,} other token{'s' if len(choice.without) > 1 else ''}"
        return f"{drawn} Before it, {tried} here led to a listed phrase."

    def rounds(self, run: Run) -> Rounds[None]:
        branch = yield from run.prefill(self.pick)
        ancestors: list[Branch] = []  # every shorter text that it can return to
        taken_back: dict[tuple[int, ...], list[int]] = defaultdict(list)  # by the text before
        rewinds_left, phrase = _REWINDS * branch.path.room, ""
        while not branch.finish:
            child = branch.fork()
            child.exclude(taken_back.get(branch.tokens, ()), "Model, rewound")
            exhausted = branch.tokens in taken_back and child.outcome.dead_end
            child.append(self.pick(child.outcome))

            if found := self._found(branch.path, child.path):
                start, phrase = found
                while ancestors and len(branch.path.data) > start:
                    branch = ancestors.pop()
            elif exhausted and ancestors:  # every token after this text leads to a phrase
                branch = ancestors.pop()
            else:
                if exhausted:
                    child.end("dead_end", f"Every way on leads to {phrase!r}.")
                branch.drop_results()
                ancestors.append(branch)
                branch = child
                yield run.step(branch, provisional=True)
                yield from run.forward(branch)
                continue

            abandoned = child.tokens[len(branch.tokens) :]
            taken_back[branch.tokens].append(abandoned[0])
            child.release()
            if not (rewinds_left := rewinds_left - 1):
                branch.end("dead_end", f"It gave up: {phrase!r} kept coming back.")
            yield run.step(branch, Rewind(tokens=abandoned, phrase=phrase), provisional=True)
            yield from run.forward(branch)

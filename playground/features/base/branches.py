"""Branches: the runs that a tab keeps, and when a new run may take the place of an old one."""

from collections.abc import Sequence

from engine.extend import Frozen
from engine.models import common_length
from playground.runs.run import SavedRun
from playground.ui import labels

MOST_BRANCHES = 200
_LETTERS = 24  # on a button


class Branch(Frozen):
    """A run's button. It holds its own words, so it can be drawn while the run is not stored."""

    run: str
    words: str
    method: str  # its strategy and constraint, shown where the branches differ in those
    about: str
    cursor: int = 0

    @classmethod
    def of(cls, run: SavedRun, others: Sequence[SavedRun] = (), cursor: int = 0) -> "Branch":
        """Named by its words from where it parts from the nearest of `others` with its prompt."""
        recipe, text = run.recipe, run.text
        related = [each for each in others if each.recipe.conversation == recipe.conversation]
        codes = [list(map(ord, each.text)) for each in (run, *related)]
        shared = max((common_length(codes[0], other) for other in codes[1:]), default=0)
        # Where it is only a shorter copy of another, its last words tell it apart.
        parts_at = shared + 1 if shared < len(text) else max(0, len(text) - _LETTERS // 2)
        start = text.rfind(" ", 0, parts_at) + 1
        words = " ".join(text[start:].split()[:4])[:_LETTERS] or "no text"
        if run.tokens is None:  # it comes from a link, and has yet to run
            words = f"“{labels.fitted(' '.join(recipe.question.split()), _LETTERS)}”"
        rule = labels.constraint(recipe, _LETTERS)
        return cls(
            run=run.id,
            words=f"…{words}" if start else words,
            method=", ".join([recipe.strategy.label, *rule]),
            about=f"{labels.settings(recipe)}\n{text[:400]}",
            cursor=cursor,
        )


def parting(run: SavedRun, others: Sequence[SavedRun]) -> int:
    """The first position at which `run` differs from the nearest of `others`."""
    tokens = run.tokens or ()
    shared = max((common_length(tokens, other.tokens or ()) for other in others), default=0)
    return max(0, min(shared, len(tokens) - 1))


def contains(whole: SavedRun, part: SavedRun) -> bool:
    """Whether `whole` has all that `part` has, so that nothing is lost with `part`."""
    how_far = {"prefix": (), "max_tokens": 1}
    alike = whole.recipe.model_copy(update=how_far) == part.recipe.model_copy(update=how_far)
    if not alike or whole.forced != part.forced or whole.tokens is None or part.tokens is None:
        return False
    if part.steps and not part.recipe.strategy.resumable:
        # A search that was stopped midway has no text of its own yet, only its steps.
        return whole.steps >= part.steps if whole.steps else len(whole.tokens) >= len(part.tokens)
    return whole.tokens[: len(part.tokens)] == part.tokens

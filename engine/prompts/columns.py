"""Which column, or which key of a JSON row, holds the prompt, the references and the answer."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from engine.errors import DecodingError, quoted

# The usual names of each column, in tiers. A name is used only where no earlier tier has a match.
Tiers = Sequence[Sequence[str]]
PROMPT: Tiers = (
    ("prompt",),
    ("question", "instruction", "input", "query", "problem", "prompt text", "question text"),
    ("source", "src", "source text", "input text"),
    ("text", "sentence"),
    ("prompts", "questions", "inputs"),
)
ANSWER: Tiers = (
    ("answer",),
    ("answers", "gold", "gold answer", "correct answer", "expected answer", "final answer"),
    ("reference answer", "ground truth"),
    ("label",),
)
REFERENCE: Tiers = (
    ("references",),
    ("reference",),
    ("ref", "refs", "reference text", "reference translation", "target", "tgt", "target text"),
    ("translation", "summary", "expected output", "expected"),
)
_NUMBERED_REFERENCE = re.compile(r"(reference|ref) ?[0-9]+")


@dataclass(frozen=True)
class Columns:
    """The names as the file spells them."""

    prompt: str
    answer: str | None
    references: tuple[str, ...]
    unused: tuple[str, ...]
    remarks: tuple[str, ...] = ()  # on what was left out, or could have been read in another way


def plain_name(name: str) -> str:
    """`Gold_Answer:` and `goldAnswer` are both `gold answer`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def tier_of(name: str, tiers: Tiers) -> int | None:
    plain = plain_name(name)
    return next((number for number, names in enumerate(tiers) if plain in names), None)


def is_known(name: str) -> bool:
    named = any(tier_of(name, tiers) is not None for tiers in (PROMPT, ANSWER, REFERENCE))
    return named or _is_numbered_reference(name)


def find_columns(names: Sequence[str], file: str, prefer_exact: bool = False) -> Columns | None:
    """None where no name is that of a prompt. With `prefer_exact`, `prompt` beats `Prompt`.

    Only the prompts are needed to run a file, so an unclear answer or reference is left out.
    """
    prompts, answers, references = (
        _best_matches(names, tiers, prefer_exact) for tiers in (PROMPT, ANSWER, REFERENCE)
    )
    if not prompts:
        return None
    if len(prompts) > 1:
        raise DecodingError(f"{file} has {_rivals(prompts, 'prompt')}")
    remarks = []
    for role, matches in (("answer", answers), ("reference", references)):
        if len(matches) > 1:
            remarks.append(f"No {role} is taken from {_rivals(matches, role)}")
            matches.clear()
    references = [name for name in names if name in references or _is_numbered_reference(name)]
    # A row's own "reference" counts wherever it has no "references".
    used = {*prompts, *answers, *references, "reference"}
    unused = [name for name in names if name not in used and name.strip()]
    answer = answers[0] if answers else None
    return Columns(prompts[0], answer, tuple(references), tuple(unused), tuple(remarks))


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name, 30) for name in names]
    more = f" and {len(shown) - 8:,} more" if len(shown) > 8 else ""
    return ", ".join(shown[:8]) + more


def _is_numbered_reference(name: str) -> bool:
    return _NUMBERED_REFERENCE.fullmatch(plain_name(name)) is not None


def _best_matches(names: Sequence[str], tiers: Tiers, prefer_exact: bool) -> list[str]:
    for tier in tiers:
        if prefer_exact and len(tier) == 1 and tier[0] in names:
            return [tier[0]]
        if matches := [name for name in names if plain_name(name) in tier]:
            return matches
    return []


def _rivals(names: Sequence[str], role: str) -> str:
    return (
        f"several columns that could be the {role}: {listed(names)}. "
        f'Give just one of them the name "{role}".'
    )

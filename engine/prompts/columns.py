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


def find_columns(names: Sequence[str], file: str) -> Columns | None:
    """None where no name is that of a prompt."""
    prompt = _best_match(names, PROMPT, file, "prompt")
    if prompt is None:
        return None
    answer = _best_match(names, ANSWER, file, "answer")
    reference = _best_match(names, REFERENCE, file, "reference")
    references = [name for name in names if name == reference or _is_numbered_reference(name)]
    used = {prompt, answer, *references}
    unused = [name for name in names if name not in used and name.strip()]
    return Columns(prompt, answer, tuple(references), tuple(unused))


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name, 30) for name in names]
    more = f" and {len(shown) - 8:,} more" if len(shown) > 8 else ""
    return ", ".join(shown[:8]) + more


def _is_numbered_reference(name: str) -> bool:
    return _NUMBERED_REFERENCE.fullmatch(plain_name(name)) is not None


def _best_match(names: Sequence[str], tiers: Tiers, file: str, role: str) -> str | None:
    for tier in tiers:
        matches = [name for name in names if plain_name(name) in tier]
        if len(matches) > 1:
            raise DecodingError(
                f"{file} has several columns that could be the {role}: {listed(matches)}. "
                f'Give just one of them the name "{role}".'
            )
        if matches:
            return matches[0]
    return None

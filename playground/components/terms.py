"""What a strategy did beside the samplers: the terms that it weighed, and the text that it took
back.
"""

from markupsafe import Markup

from engine import Choice
from engine.samplers import percent
from playground.components.cards import bar, heading, note, table, token
from playground.markup import join, tag
from playground.runs import StoredRun


def _cell(name: str, value: float | None) -> Markup:
    if value is None:
        return tag("span", "✕ implausible", cls="bad")
    if name == "score":
        return join(f"{value:.3f}")
    filled = bar(max(0, value), "verify" if name in ("confidence", "expert") else "rest")
    return tag(
        "div",
        filled,
        tag("span", f"{value:.3f}" if name == "similarity" else percent(value)),
        cls="meter",
    )


def panel(run: StoredRun, choice: Choice) -> Markup:
    if (terms := choice.terms) is None:
        return join()
    rows = [
        [
            join(token(run.piece(id)), tag("b", " ◀ taken") if id == choice.token else None),
            *(_cell(name, own[row]) for name, own in terms.values.items()),
        ]
        for row, id in enumerate(terms.tokens)
    ]
    first, second, *_ = terms.values
    return join(
        heading(f"{first.capitalize()} against {second}"),
        table(["token", *terms.values], rows),
        note(f"score = {terms.formula}"),
    )


def abandoned(run: StoredRun) -> dict[int, list[Markup]]:
    """By position, each branch that was taken back there, struck out."""
    found: dict[int, list[Markup]] = {}
    for step in run.trace.steps:
        if rewind := step.rewind:
            inner = [each for at in sorted(found) if at > step.position for each in found.pop(at)]
            text = b"".join(run.piece(id).data for id in rewind.tokens).decode(errors="replace")
            title = f"Taken back: it led to “{rewind.phrase}”"
            found.setdefault(step.position, []).extend([*inner, tag("del", text, title=title)])
    return found

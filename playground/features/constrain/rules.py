"""For a grammar that has no automaton: the rules that the text is inside."""

from markupsafe import Markup

from engine.constraints import Earley
from engine.vocabulary import visible
from playground.features.constrain.scene import ConstrainScene
from playground.ui.cards import count, note
from playground.ui.labels import fitted
from playground.ui.markup import join, tag

_OUTER, _INNER = 2, 8  # rules shown at either end of a deep stack
_OTHER_READINGS = 3


def grammar_of(scene: ConstrainScene) -> Earley | None:
    language = scene.rule.compiled().language
    return language if isinstance(language, Earley) else None


def rules_at_the_cursor(scene: ConstrainScene, grammar: Earley) -> Markup:
    """The rules that hold the last character before the selected token."""
    before = scene.run.written(scene.cursor)
    text = before.decode(errors="ignore")
    stack, *others = grammar.rules_around(before) or [[]]
    rows = [_row(grammar, name, depth, depth == len(stack) - 1) for depth, name in enumerate(stack)]
    if (hidden := len(stack) - _OUTER - _INNER) > 1:
        gap = tag("li", f"… {count(hidden, 'more rule')}", cls="gap", style=f"--depth: {_OUTER}")
        inner = enumerate(stack[-_INNER:], _OUTER + 1)
        rows[_OUTER:] = [gap, *(_row(grammar, name, n, n == _OUTER + _INNER) for n, name in inner)]
    last = tag("mark", visible(text[-1].encode())) if text else "Nothing is written yet."
    excerpt = ("…" if len(text) > 40 else "") + visible(text[-40:-1].encode())
    return tag(
        "div",
        tag("p", tag("bdi", excerpt, last, dir="ltr"), cls="excerpt"),
        tag("ol", rows) if rows else note("The grammar ignores this character."),
        _other_readings(others) if others else None,
        cls="rules",
    )


def _row(grammar: Earley, name: str, depth: int, is_innermost: bool) -> Markup:
    definition = " ".join(grammar.sources[name].split()) or "imported"
    return tag(
        "li",
        tag("b", fitted(name, 40)),
        tag("bdi", fitted(definition, 160), dir="ltr"),
        cls="innermost" if is_innermost else None,
        style=f"--depth: {depth}",
    )


def _other_readings(stacks: list[list[str]]) -> Markup:
    shown = [" › ".join(stack[-4:]) or "ignored text" for stack in stacks[:_OTHER_READINGS]]
    more = f"; and {len(stacks) - len(shown):,} more" if len(stacks) > len(shown) else ""
    return note(join("It could also be inside ", tag("bdi", "; ".join(shown)), f"{more}."))

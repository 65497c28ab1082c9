"""The glossary in assets/glossary.toml. assets/js/glossary.js finds its terms on the page."""

import functools
import tomllib

from markupsafe import Markup

from engine.assets import ASSETS
from engine.extend import Frozen
from playground.ui.markup import join, tag

_HOW = (
    "Point at one of these terms anywhere on the page, or tap it, to see its definition. "
    "On the keyboard, the key ? goes through the terms on show."
)


class Term(Frozen):
    means: str
    also: tuple[str, ...] = ()  # the other forms in which it appears


@functools.cache
def terms() -> dict[str, Term]:
    entries = tomllib.loads((ASSETS / "glossary.toml").read_text("utf-8"))
    return {name: Term.model_validate(entries[name]) for name in sorted(entries, key=str.casefold)}


def layout() -> Markup:
    """The whole list, folded away. The script reads the definitions from it."""
    entries = [
        tag("div", join(tag("dt", name, data_also=term.also), tag("dd", term.means)))
        for name, term in terms().items()
    ]
    parts = tag("summary", "Glossary"), tag("p", _HOW, cls="note"), tag("dl", entries)
    return tag("details", parts, cls="glossary")

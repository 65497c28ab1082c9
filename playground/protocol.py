"""What the browser sends, and what a view sends back.

The browser holds every setting, so the server keeps nothing for a visitor but finished runs.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from pydantic import Field

from engine.errors import Problem
from engine.extend import Frozen
from playground.figures.canvas import Canvas, Figure
from playground.palette import DARK, LIGHT


class State(Frozen):
    """`recipe` is shared by all tabs, and may be half typed. `ui` belongs to the tab on show."""

    tab: str
    recipe: dict[str, Any]
    ui: dict[str, Any]


class ViewRequest(State):
    slow: bool = False  # the part of a view that may take a while, asked for once input rests
    unfolded: bool = False  # whether the tokenised prompt is on show
    dark: bool = False
    widths: dict[str, int] = Field(default_factory=dict)
    shown: dict[str, str] = Field(default_factory=dict)  # the digest of what each panel holds

    def shows(self, panel: str, key: object) -> bool:
        """Whether the browser holds the `Lazy` panel that has this key."""
        return self.shown.get(panel) == _digest(repr(key))

    def canvas(self, panel: str) -> Canvas:
        width = min(4000, max(240, self.widths.get(panel) or 900))
        return Canvas(width, DARK if self.dark else LIGHT)


class JobRequest(State):
    id: str = Field(max_length=64)
    name: str
    position: int = Field(0, ge=0)
    token: int = Field(0, ge=0)
    text: str = ""


@dataclass(frozen=True)
class Lazy:
    """A panel that `key` determines, and that is not made while the browser shows that key."""

    key: object
    make: Callable[[], Markup | Figure]


@dataclass
class View:
    """Panels by name. `facts` are values that the page's bindings may read."""

    panels: dict[str, Markup | Figure | Lazy] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    rebuild: bool = False  # logits are missing, and one pass would bring them back

    def reply(
        self, shown: dict[str, str], explain: Callable[[Exception], list[Problem]]
    ) -> dict[str, Any]:
        """The view as JSON, without the panels that the browser already shows."""
        panels = {}
        for name, panel in self.panels.items():
            digest = _digest(repr(panel.key)) if isinstance(panel, Lazy) else None
            if digest and digest == shown.get(name):
                continue
            try:
                content = panel.make() if isinstance(panel, Lazy) else panel
            except Exception as error:
                self.problems += explain(error)
                continue
            kind = "html" if isinstance(content, str) else "figure"
            text = str(content) if kind == "html" else json.dumps(content, allow_nan=False)
            digest = digest or _digest(text)
            if digest != shown.get(name):
                panels[name] = {kind: text, "digest": digest}
        return {
            "panels": panels,
            "facts": self.facts,
            "problems": [list(problem) for problem in self.problems],
            "rebuild": self.rebuild,
        }


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()

"""A panel: a pure function from a scene to what one slot of the page shows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from markupsafe import Markup

from engine import Engine, Recipe
from playground.ui.actions import Set
from playground.ui.charts import Chart
from playground.ui.distribution import Distribution

Content = Markup | Chart | Distribution | None  # None empties the slot


@dataclass(frozen=True)
class Panel:
    """`draw` takes the feature's own kind of scene, and calls no model.

    `when` is "change" for a panel that is drawn after every change. A "step" panel is also drawn
    ahead for the steps around the cursor, so that stepping does not wait for the network. A "rest"
    panel is slow, and waits until the input rests.

    `key` gives all that the panel depends on. While that stays the same, it is not drawn again.
    """

    draw: Callable[[Any], Content]
    when: Literal["change", "step", "rest"] = "change"
    key: Callable[[Any], object] | None = None


@dataclass(frozen=True)
class RecordedStudy:
    """How a lesson gets a panel whose content comes from a study, and not from one run.

    `measure` gives a result that can be written as JSON. `show` takes the feature's scene and that
    JSON, and gives the changes to the state that put it on show.
    """

    measure: Callable[[Engine, Recipe], object]
    show: Callable[[Any, Any], Set]


@dataclass(frozen=True)
class Exhibits:
    """The slots of the panels that a lesson may borrow, by their place around the step buttons."""

    texts: dict[str, Markup] = field(default_factory=dict)  # with one, a lesson can be stepped
    above: dict[str, Markup] = field(default_factory=dict)
    figures: dict[str, Markup] = field(default_factory=dict)
    below: dict[str, Markup] = field(default_factory=dict)
    studies: dict[str, RecordedStudy] = field(default_factory=dict)  # by the name of the panel

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.texts, *self.above, *self.figures, *self.below)

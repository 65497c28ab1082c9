"""What a probe is: a closer look at the selected token, which takes runs of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from markupsafe import Markup

from engine import Recipe, Trace


@dataclass(frozen=True)
class Place:
    """One output position of a run, under the settings on the page."""

    trace: Trace
    settings: Recipe
    position: int
    options: Mapping[str, Any] = field(
        default_factory=dict
    )  # the probe's own, as the page has them


class Probe(ABC):
    """A subclass that has a `name` registers itself, and gets a button under the columns."""

    registry: ClassVar[dict[str, "Probe"]] = {}

    name: ClassVar[str]  # links hold it, so it never changes
    title: ClassVar[str]
    about: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Probe.registry[cls.name] = cls()

    @abstractmethod
    def recipes(self, place: Place) -> Sequence[Recipe]:
        """The runs that it needs, each with a seed. It raises `DecodingError` to refuse."""

    @abstractmethod
    def drawing(self, place: Place, traces: Sequence[Trace], width: int) -> Markup | None: ...

    @abstractmethod
    def words(self, place: Place, traces: Sequence[Trace]) -> Markup:
        """What stands under the drawing: its key, and any controls."""

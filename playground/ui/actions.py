"""Everything that a click can do. assets/js/actions.js carries them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from playground.ui.paths import Path


class _Action:
    def as_json(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        plain = {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}
        return {"do": type(self).__name__, **plain}


@dataclass(frozen=True)
class Set(_Action):
    values: Mapping[Path, Any]  # as JSON

    def __or__(self, other: "Set") -> "Set":
        return Set({**self.values, **other.values})

    def as_json(self) -> dict[str, Any]:
        return {"do": "Set", "values": {str(path): value for path, value in self.values.items()}}


@dataclass(frozen=True)
class Toggle(_Action):
    path: Path


@dataclass(frozen=True)
class Shuffle(_Action):
    """Puts a random seed there."""

    path: Path


@dataclass(frozen=True)
class Push(_Action):
    """Adds to a list, unless it holds an item with the same `run`. `select` gets the index."""

    path: Path
    item: Mapping[str, Any]
    select: Path | None = None


@dataclass(frozen=True)
class Move(_Action):
    path: Path
    index: int
    to: int
    select: Path | None = None


@dataclass(frozen=True)
class Remove(_Action):
    path: Path
    index: int
    select: Path | None = None


@dataclass(frozen=True)
class Walk(_Action):
    """Moves the cursor by some steps."""

    by: int


@dataclass(frozen=True)
class Job(_Action):
    """Starts work on the model: one of the feature's `jobs`, or one that every tab has."""

    name: str
    position: int | None = None
    token: int | None = None


@dataclass(frozen=True)
class Focus(_Action):
    """Gives the focus to the element with this `data-key`, once it is drawn."""

    key: str


@dataclass(frozen=True)
class Reveal(_Action):
    """Scrolls to a panel, once it is drawn."""

    panel: str
    only_if_unseen: bool = False  # if true, the page stays still when the panel is well in view
    after_job: bool = False  # it waits for the job, and is dropped if its card is out of sight


@dataclass(frozen=True)
class Export(_Action):
    kind: Literal["link", "embed", "trace", "csv", "python", "page", "lesson"]


@dataclass(frozen=True)
class Copy(_Action):
    text: str


@dataclass(frozen=True)
class SaveImage(_Action):
    panel: str
    format: str


@dataclass(frozen=True)
class Download(_Action):
    """Saves a text that a job gave the browser to keep."""

    id: str
    name: str


@dataclass(frozen=True)
class Upload(_Action):
    """Asks for a file, which one of the feature's `uploads` reads.

    What is wrong with the file shows in the `job_status` of that name.
    """

    name: str
    accept: str  # the suffixes that the dialog offers
    limit: int  # in bytes


@dataclass(frozen=True)
class Command(_Action):
    name: Literal["play", "stop", "undo", "redo", "reset", "recover", "theme", "open"]


Action = (
    Set
    | Toggle
    | Shuffle
    | Push
    | Move
    | Remove
    | Walk
    | Job
    | Focus
    | Reveal
    | Export
    | Copy
    | SaveImage
    | Download
    | Upload
    | Command
)

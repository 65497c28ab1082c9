"""What the browser sends. It holds all of the visitor's work, so each request is complete."""

from typing import Any

from pydantic import Base64Bytes, Field

from engine.extend import Frozen
from playground.sharing.outgoing import Kind


class State(Frozen):
    """`recipe` is shared by all tabs, and may be half typed. `ui` belongs to the tab on show."""

    tab: str
    recipe: dict[str, Any]
    ui: dict[str, Any]


class ViewRequest(State):
    at_rest: bool = False  # whether it asks for the slow panels, in place of the others
    dark: bool = False
    widths: dict[str, int] = Field(default_factory=dict)
    # For each slot on the page, the digest of what it holds. None asks for every panel.
    shown: dict[str, str] | None = None


class StepsRequest(ViewRequest):
    cursors: tuple[int, ...] = Field(max_length=256)  # the most urgent first


class ExportRequest(State):
    kind: Kind


class UploadRequest(Frozen):
    tab: str
    name: str  # of the tab's reader
    file: str = Field(max_length=300)  # the file's own name
    data: Base64Bytes


class JobRequest(State):
    id: str = Field(max_length=64)
    name: str
    position: int = Field(0, ge=0)
    token: int = Field(0, ge=0)
    saved: dict[str, Any] = Field(default_factory=dict)  # what the browser keeps for this tab

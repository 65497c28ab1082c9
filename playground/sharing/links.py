"""A link carries the recipes themselves, so it outlives the server that made it."""

import base64
import binascii
import zlib
from typing import Any

from pydantic import Field, field_validator

from engine import LIMITS, DecodingError, Recipe
from engine.extend import Frozen
from engine.files import parse_json
from engine.records import known_version

_LONGEST = 100_000  # characters; browsers and chat programs cut longer addresses


class Link(Frozen):
    version: int = 1
    tab: str
    recipes: tuple[Recipe, ...] = ()
    # Where the tab is looking; or all of its state, for a tab that runs nothing.
    state: dict[str, Any] = Field(default_factory=dict)
    cursor: int = Field(0, ge=0)
    steps: int | None = Field(None, ge=1)  # where the run was stopped, if it was
    forced: tuple[int, ...] = ()  # the positions that the visitor chose
    stepped: bool = Field(False, exclude_if=lambda stepped: not stepped)  # as in `SavedRun`
    names: tuple[str, ...] = ()  # of lanes
    tried: Recipe | None = None  # with the page's settings, where those are not the run's

    @field_validator("version", mode="before")
    @classmethod
    def _known(cls, version: Any) -> Any:
        return known_version(version, "link")

    def encoded(self) -> str:
        text = base64.urlsafe_b64encode(zlib.compress(self.model_dump_json().encode(), 9)).decode()
        if len(text) > _LONGEST:
            raise DecodingError("These settings are too long for a link. Save the trace instead.")
        return text.rstrip("=")

    @classmethod
    def decoded(cls, text: str) -> "Link":
        reader = zlib.decompressobj()
        try:
            data = reader.decompress(
                base64.urlsafe_b64decode(text[:_LONGEST] + "=="), LIMITS.file_bytes
            )
        except (binascii.Error, ValueError, zlib.error):
            data = b""
        if reader.unconsumed_tail or len(text) > _LONGEST:
            raise DecodingError("This link is too large to open.")
        if not reader.eof:
            raise DecodingError("This link is damaged, or was cut short. Ask for it again.")
        given = parse_json(data.decode(errors="replace"), "The link")
        if isinstance(given, dict):  # a newer link's other faults would only mislead
            known_version(given.get("version"), "link")
        link = cls.model_validate(given)
        if len(link.recipes) > LIMITS.lanes:
            raise DecodingError(f"This link has more than {LIMITS.lanes} lanes.")
        return link

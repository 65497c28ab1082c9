"""Pasted settings as lanes: as their own engine runs them, and as each other engine would."""

import contextlib
import json
from typing import Any

from engine import LIMITS, DecodingError
from engine.interop import ENGINES, Imported, under
from playground.features.compare.state import lane_of


def own_lane(found: Imported) -> dict[str, Any]:
    return lane_of(found.fields, f"Pasted {ENGINES[found.engine].title}")


def engine_lanes(found: Imported) -> list[dict[str, Any]]:
    """A lane for each different chain that the engines make of the same values, as far as fit."""
    titles: dict[str, list[str]] = {}  # by the lane that they share
    for key in dict.fromkeys([found.engine, *ENGINES]):
        with contextlib.suppress(DecodingError):  # an engine that refuses them gets no lane
            there = found if key == found.engine else under(key, found.values)
            titles.setdefault(json.dumps(lane_of(there.fields)), []).append(ENGINES[key].title)
    lanes = [{**json.loads(lane), "name": ", ".join(names)} for lane, names in titles.items()]
    return lanes[: LIMITS.lanes]

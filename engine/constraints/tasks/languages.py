"""A check that took too long in the server's process."""

import math
import pkgutil
from typing import Any

from engine.constraints.budget import Budget
from engine.constraints.language import Language


def check(kind: str, given: dict[str, Any], text: str) -> dict[str, Any]:
    with Budget(math.inf).active():  # this process has limits of its own
        return Language.check(pkgutil.resolve_name(kind)(**given), text).model_dump()

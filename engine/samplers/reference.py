"""The samplers' manual, written from their classes."""

import json
import textwrap
from itertools import groupby

from engine.samplers.stage import Stage

_FIRST = ("Reshape", "Truncate", "Penalise")
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def markdown() -> str:
    families = [*_FIRST, *(stage.family for stage in Stage.registry.values())]
    stages = sorted(Stage.registry.items(), key=lambda each: families.index(each[1].family))
    parts = []
    for family, members in groupby(stages, lambda each: each[1].family):
        parts += [f"## {family}", *(_section(*member) for member in members)]
    return "\n\n".join(parts) + "\n"


def _section(name: str, stage: type[Stage]) -> str:
    rows = ["| Field | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for field, schema in stage.model_json_schema()["properties"].items():
        if field not in Stage.model_fields:
            rules = schema.get("anyOf", [schema])[0]
            allowed = [
                f"{sign} {rules[key]:,.16g}" for key, sign in _BOUNDS.items() if key in rules
            ]
            allowed += map(str, rules.get("enum", ()))
            default = f"`{json.dumps(schema['default'])}`" if "default" in schema else "required"
            cells = (f"`{field}`", default, ", ".join(allowed), schema.get("description", ""))
            rows.append(f"| {' | '.join(cells)} |")
    about = textwrap.fill(" ".join((stage.__doc__ or "").split()), 100, break_on_hyphens=False)
    table = "\n".join(rows) if len(rows) > 2 else ""
    return "\n\n".join(filter(None, [f"### {stage.title()}: `{name}`", about, table]))

"""What is wrong with a string's keywords: a pattern's syntax, or that no string fits them all."""

import json
import re

from engine.constraints.subschemas import PLACE, Schema, shortened

_KEYWORDS = ("format", "pattern", "minLength", "maxLength")
_ONLY_IN_JAVASCRIPT = re.compile(r"\[\^?\]|\\c[A-Za-z]")


def check_syntax(pattern: str, place: str) -> None:
    """Refuse a typo. A pattern that is only beyond the backends is left for them to refuse."""
    import regex

    from engine.constraints.matching import compiled

    try:
        compiled(pattern)
    except (regex.error, ValueError):
        from engine.constraints.rewriting.patterns import tree_in_schema

        try:
            tree_in_schema(_ONLY_IN_JAVASCRIPT.sub(lambda found: "x" * len(found[0]), pattern))
        except ValueError as error:
            if "not supported" not in str(error):
                raise ValueError(f"The schema is not valid at {place}: {error}") from None


def conditions_of(node: Schema) -> Schema:
    """The keywords of `node` about a string, if they might exclude one another."""
    found = {key: node[key] for key in _KEYWORDS if key in node}
    may_clash = len(found) > 1 and found.keys() & {"format", "pattern"}
    if may_clash and "string" in node.get("type", "string"):
        return {"type": "string", **found, PLACE: node[PLACE]}
    return {}


def is_impossible(rewritten: Schema) -> bool:
    from llguidance import LLMatcher

    return "Unsatisfiable" in LLMatcher.validate_grammar(f"start: %json {json.dumps(rewritten)}")


def why_impossible(conditions: Schema) -> str:
    lead = f"No string fits the keywords at {conditions[PLACE]}"
    kind = conditions.get("format")
    if kind in ("time", "date-time") and _needs_no_offset(conditions):
        return (
            f"{lead}: the format {kind} needs an offset from UTC, as in 09:30:00Z, which the "
            "pattern excludes. For a local time, remove the format and keep the pattern."
        )
    named = [f"{key} {shortened(str(conditions[key]))}" for key in _KEYWORDS if key in conditions]
    return f"{lead}: {' and '.join(named)} exclude one another. Change or remove one of them."


def _needs_no_offset(conditions: Schema) -> bool:
    from engine.constraints.matching import compiled

    day = "2024-01-01T" if conditions["format"] == "date-time" else ""
    fits = compiled(conditions.get("pattern", "")).search
    times = [f"{day}09:30{more}" for more in ("", ":00", ":00.000", ":00.000000")]
    return any(map(fits, times)) and not any(fits(f"{each}Z") for each in times)

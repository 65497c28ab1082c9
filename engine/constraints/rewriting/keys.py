"""`propertyNames`, as a closed object whose `patternProperties` admit only those names."""

from typing import Any

from engine.constraints.pattern import escaped
from engine.constraints.rewriting import Findings
from engine.constraints.rewriting.formats import SPELLINGS
from engine.constraints.rewriting.patterns import NOTHING, found, pattern_of, whole
from engine.constraints.subschemas import PLACE, Schema, conjuncts
from engine.constraints.terms import Alternation, Lookahead, Term, concatenated

_NEVER = Lookahead("", positive=False)


def rewritten_keys(node: Schema, root: Schema, validator: Any, findings: Findings) -> Schema:
    """The keywords that take the place of `propertyNames`. `validator` is that of `root`."""
    try:
        if (condition := _condition(root, node["propertyNames"])) == "":
            return {}
        allows = validator.evolve(schema=node["propertyNames"]).is_valid
        declared = node.get("properties", {})
        return {
            "properties": {name: allows(name) and each for name, each in declared.items()},
            "patternProperties": _patterns(node, condition),
            "additionalProperties": False,
        }
    except (MemoryError, ValueError) as error:
        why = str(error).rstrip(".") or "its conditions are too large to write as one pattern"
        findings.unenforced[f"propertyNames at {node[PLACE]}"] = why
        return {}


def _patterns(node: Schema, condition: Term) -> Schema:
    members = [
        (found(pattern), each) for pattern, each in node.get("patternProperties", {}).items()
    ]
    others = node.get("additionalProperties", True)
    if node.get("minProperties", 0) > 1 and (members or others is not False):
        raise ValueError("a key that is written twice would count twice for minProperties")
    narrowed = [(concatenated([condition, one]), each) for one, each in members]
    if others is not False:
        taken: list[Term] = [one for one, _ in members]
        if node.get("properties"):
            taken.append(_one_of(list(node["properties"])))
        left = [Lookahead(one, positive=False) for one in taken]
        narrowed.append((concatenated([condition, *left]), others))
    patterns: Schema = {}
    for one, each in narrowed:
        if (pattern := pattern_of(one)) != NOTHING:
            patterns[pattern] = (
                {"allOf": [patterns[pattern], each]} if pattern in patterns else each
            )
    return patterns


def _one_of(values: list[Any]) -> Term:
    names = [escaped(each) for each in values if isinstance(each, str)]
    return whole(f"(?:{'|'.join(names)})") if names else _NEVER


def _condition(root: Schema, schema: Any) -> Term:
    """What `schema` asks of a string. It is empty if every string fits."""
    conditions: list[Term] = []
    for node in conjuncts(root, schema):
        if isinstance(node, bool):
            conditions += [] if node else [_NEVER]
            continue
        if unknown := sorted(node.keys() & {"oneOf", "not", "if", "$dynamicRef", "$recursiveRef"}):
            raise ValueError(f"{unknown[0]} is not supported for keys")
        if "string" not in node.get("type", "string"):
            conditions.append(_NEVER)
        if "enum" in node:
            conditions.append(_one_of(node["enum"]))
        if "const" in node:
            conditions.append(_one_of([node["const"]]))
        if "pattern" in node:
            conditions.append(found(node["pattern"]))
        if node.keys() & {"minLength", "maxLength"}:
            low, high = node.get("minLength", 0), node.get("maxLength")
            fits = whole(f"(?s:.){{{low},{'' if high is None else high}}}")
            conditions.append(fits if high is None or low <= high else _NEVER)
        if "format" in node:
            if node["format"] not in SPELLINGS:
                raise ValueError(f"the format {node['format']!r} is not supported for keys")
            conditions.append(whole(SPELLINGS[node["format"]]))
        if "anyOf" in node:
            conditions.append(Alternation(tuple(_condition(root, each) for each in node["anyOf"])))
    return concatenated(conditions)

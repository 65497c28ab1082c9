"""`oneOf` as `anyOf`, which is the same wherever no value fits two branches."""

import itertools
from typing import Any

from engine.constraints.rewriting import Findings
from engine.constraints.subschemas import PLACE, Schema, conjuncts, demand, resolve, walk

_KINDS = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
_UNIONS = ("anyOf", "oneOf")
_DEEPEST = 6  # properties and unions that a proof looks into


def rewrite_unions(root: Schema, draft: Any, findings: Findings) -> None:
    """A union that is not proved here stays, for llguidance to prove or to refuse."""
    proof, proved, tagged, unproved = _Proof(root, draft), [], [], []
    for _, node, _ in walk(root):
        # Beside a recursive `$ref`, llguidance refuses even a keyword that it does not know.
        named = node.pop("discriminator", None)
        if "oneOf" not in node:
            continue
        tag = named.get("propertyName") if isinstance(named, dict) else named
        beside = {key: each for key, each in node.items() if key not in _UNIONS}
        if proof.exclusive(node["oneOf"], [beside]):
            proved.append(node)
        elif isinstance(tag, str) and proof.exclusive(node["oneOf"], [beside, _tagged(tag)]):
            proved.append(node)
            tagged.append((node["oneOf"], tag))
            findings.remarks.append(
                f"The discriminator {tag!r} at {node[PLACE]} is always written, since it tells the "
                "branches apart."
            )
        else:
            unproved.append(node)
    # The schema changes only now, so that every proof is about what the author wrote.
    for node in proved:
        _as_any_of(node)
    if tagged:  # llguidance's own proof would take a tag that we demand for the author's demand
        for node in unproved:
            findings.unenforced[f"oneOf at {node[PLACE]}"] = "a value may fit two of its branches"
            _as_any_of(node)
    tags = {id(branches): tag for branches, tag in tagged}
    for branches, tag in tagged:
        branches[:] = [_with_tags(root, branch, (tag,), tags, {}) for branch in branches]


def _tagged(*names: str) -> Schema:
    return {"type": "object", "required": list(dict.fromkeys(names))}


def _with_tags(
    root: Schema, branch: Any, names: tuple[str, ...], tags: dict[int, str], copies: dict[str, str]
) -> Any:
    """A copy of `branch` that demands the keys in `names`, and the `tags` of the unions in it.

    llguidance cannot join a recursive `$ref` to other keywords, so its target is copied too.
    """
    if not isinstance(branch, dict):
        return branch and _tagged(*names)
    if branch.keys() == {"$ref"}:
        if (reference := branch["$ref"]) in copies:
            return {"$ref": copies[reference]}
        definitions = root.setdefault("$defs", {})
        name = str(len(definitions))
        definitions[name] = False  # the name is taken while the copy is made
        within = copies | {reference: f"#/$defs/{name}"}
        definitions[name] = _with_tags(root, resolve(root, reference), names, tags, within)
        return {"$ref": within[reference]}
    node = {key: each for key, each in branch.items() if key not in ("$defs", "$schema")}
    if "anyOf" in node:
        names = (*names, tags.get(id(node["anyOf"]), names[0]))
        node["anyOf"] = [_with_tags(root, each, names, tags, copies) for each in node["anyOf"]]
        return node
    required = list(dict.fromkeys([*node.get("required", ()), *names]))
    is_object = "object" in _listed(node.get("type", "object"))
    return is_object and node | {"type": "object", "required": required}


def _as_any_of(node: Schema) -> None:
    if "anyOf" in node:
        demand(node, {"anyOf": node.pop("oneOf")})
        return
    for key in list(node):  # llguidance orders an object's keys as it meets them
        node["anyOf" if key == "oneOf" else key] = node.pop(key)


def _listed(kinds: Any) -> list[str]:
    return [kinds] if isinstance(kinds, str) else list(kinds)


class _Proof:
    """It shows from types, listed values and required keys that schemas have no value in common."""

    def __init__(self, root: Schema, draft: Any) -> None:
        self._root, self._knows_const = root, "const" in draft.VALIDATORS
        self._reference_stands_alone = "dependencies" in draft.VALIDATORS  # until draft 7

    def exclusive(self, branches: list[Any], beside: list[Schema]) -> bool:
        pairs = itertools.combinations(branches, 2)
        return all(self._impossible([*beside, *pair], _DEEPEST) for pair in pairs)

    def _impossible(self, schemas: list[Any], depth: int, split: tuple[int, ...] = ()) -> bool:
        """Whether no value fits all of `schemas`. The unions in `split` are already taken apart."""
        every = [each for schema in schemas for each in conjuncts(self._root, schema)]
        if self._reference_stands_alone and any(
            isinstance(each, dict) and {"$ref", "allOf"} <= each.keys() for each in every
        ):
            return False
        if any(each is False for each in every):
            return True
        nodes = [
            each
            for each in every
            if isinstance(each, dict) and not (self._reference_stands_alone and "$ref" in each)
        ]
        if not (kinds := self._kinds(nodes)):
            return True
        if not depth:
            return False
        required = {name for node in nodes for name in node.get("required", ())}
        if kinds == {"object"} and any(
            self._impossible([_member(node, name) for node in nodes], depth - 1)
            for name in sorted(required)
        ):
            return True
        unions = (node[key] for node in nodes for key in _UNIONS if key in node)
        union = next((each for each in unions if id(each) not in split), None)
        return union is not None and all(
            self._impossible([*schemas, branch], depth - 1, (*split, id(union))) for branch in union
        )

    def _kinds(self, nodes: list[Schema]) -> set[str]:
        """The types that a value may have."""
        kinds, lists = set(_KINDS.values()), []
        for node in nodes:
            kinds &= {
                kind.replace("integer", "number") for kind in _listed(node.get("type", kinds))
            }
            if "enum" in node:
                lists.append(node["enum"])
            if "const" in node and self._knows_const:
                lists.append([node["const"]])
        if lists:
            # Python takes 1 for true, which only weakens a proof.
            common = (value for value in lists[0] if all(value in each for each in lists[1:]))
            kinds &= {_KINDS[type(value)] for value in common}
        return kinds


def _member(node: Schema, name: str) -> Any:
    other = True if "patternProperties" in node else node.get("additionalProperties", True)
    return node.get("properties", {}).get(name, other)

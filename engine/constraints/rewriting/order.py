"""Keywords that are read together, put side by side.

llguidance cuts a schema at each `allOf`, `anyOf`, `oneOf`, `$ref`, `enum` and `const`, and reads
each piece alone. That parts a keyword from the one whose meaning it changes.
"""

from engine.constraints.subschemas import Schema

# It keeps `properties` and `prefixItems` in mind itself, and their place orders an object's keys.
_PARTNERS = {
    "additionalProperties": "patternProperties",
    "items": "additionalItems",
    "minimum": "exclusiveMinimum",
    "maximum": "exclusiveMaximum",
}


def rewrite_order(node: Schema) -> None:
    moved = {key: partner for key, partner in _PARTNERS.items() if {key, partner} <= node.keys()}
    for key in [key for key in node if key not in moved.values()]:
        node[key] = node.pop(key)
        if key in moved:
            node[moved[key]] = node.pop(moved[key])

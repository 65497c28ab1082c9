"""Preparing a schema for the backends, and checking a text against one."""

import copy
from dataclasses import asdict
from typing import Any

import jsonschema

from engine.constraints.audit import Audit
from engine.constraints.causes import cause_of
from engine.constraints.jsontext import Cause
from engine.constraints.rewriting import Findings
from engine.constraints.rewriting.bounds import rewrite_bounds
from engine.constraints.rewriting.flat import flattened
from engine.constraints.rewriting.formats import rewrite_format
from engine.constraints.rewriting.multiples import rewrite_multiple
from engine.constraints.rewriting.order import rewrite_order
from engine.constraints.rewriting.strings import conditions_of, is_impossible, why_impossible
from engine.constraints.rewriting.unions import rewrite_unions
from engine.constraints.subschemas import Schema, walk
from engine.constraints.validation import draft_of, validator_of


def prepared(schema: Schema, backend: str) -> dict[str, Any]:
    """The schema as each backend that may be used needs it, and what the user is to be told."""
    draft, findings = draft_of(schema), Findings()
    flat = flattened(schema, draft, findings)
    audit = Audit(flat)
    is_exact = not (audit.lax or audit.strict or audit.large)
    if backend != "outlines":
        findings.impossible += [
            why_impossible(conditions)
            for _, node, _ in walk(flat)
            if (conditions := conditions_of(node))
            and is_impossible(_for_llguidance(conditions, draft, Findings()))
        ]
    return {
        "lax": list(dict.fromkeys(audit.lax)),
        "strict": list(dict.fromkeys(audit.strict)),
        "outlines": audit.schema if is_exact or backend == "outlines" else None,
        "llguidance": None if backend == "outlines" else _for_llguidance(flat, draft, findings),
        **asdict(findings),
    }


def _for_llguidance(flat: Schema, draft: Any, findings: Findings) -> Schema:
    root = copy.deepcopy(flat)
    rewrite_unions(root, draft, findings)
    # A branch that a discriminator has copied shares its subschemas with the original.
    nodes = list({id(node): node for _, node, _ in walk(root)}.values())
    if any(node.keys() & {"pattern", "patternProperties", "propertyNames"} for node in nodes):
        from engine.constraints.rewriting.keys import rewritten_keys
        from engine.constraints.rewriting.patterns import rewrite_patterns

        validator = validator_of(flat, draft)
        for node in nodes:
            if "propertyNames" in node:
                node.update(rewritten_keys(node, flat, validator, findings))
                del node["propertyNames"]
            rewrite_patterns(node, findings)
    for node in nodes:
        rewrite_multiple(node, findings)
        rewrite_bounds(node)
        rewrite_format(node)
        rewrite_order(node)
    return root


def causes(texts: list[str], schema: Schema, draft: str | None = None) -> list[Cause | None]:
    """What is wrong with each text, if anything is. `draft` names one of jsonschema's classes."""
    validator = validator_of(schema, getattr(jsonschema, draft) if draft else draft_of(schema))
    return [cause_of(text, validator) for text in texts]


def by_schema(texts: list[str], schema: Schema, draft: str | None = None) -> list[str]:
    return [cause.reason if cause else "" for cause in causes(texts, schema, draft)]

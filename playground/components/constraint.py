"""The constraint's editor, what it compiles to, and "Would this text pass?"."""

import json
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from engine import Engine
from engine.constraints import Constraint, Parser
from engine.extend import Frozen
from engine.vocabulary import visible
from playground import examples
from playground.components import controls
from playground.components.cards import card, note
from playground.markup import Child, job, join, problem, slot, tag

_AROUND = 24  # characters shown either side of a rejected one
_STRICTER = {
    "json_schema": "keys come in the schema's order, and white space and escapes are limited",
    "json": "white space and escapes are limited",
    "grammar": "a terminal takes all that it can, and never gives any back",
}


class Form(Frozen):
    """Every kind's fields as they were typed, so that switching kinds loses nothing."""

    type: str = "json_schema"
    pattern: str = "(yes|no), because [a-z ]+\\."
    options: tuple[str, ...] = ("yes", "no")
    json_schema: str = ""
    backend: str = "auto"
    text: str = 'start: "(" start* ")" | "word"'
    syntax: str = "lark"
    words: tuple[str, ...] = ("the",)
    unit: str = "sentences"
    min: Any = 1
    max: Any = 2

    def constraint(self) -> dict[str, Any]:
        kind = Constraint.registry.get(self.type)
        own = {
            name: value for name, value in self if name in (kind.model_fields if kind else ["type"])
        }
        if "words" in own:
            own["words"] = [word for line in self.words for word in line.split(",") if word.strip()]
        return own | ({"schema": self.json_schema} if self.type == "json_schema" else {})


def typed(constraint: Mapping[str, Any]) -> dict[str, Any]:
    """A constraint as fields of the form."""
    own = dict(constraint)
    if "schema" in own:
        own.update(json_schema=_pretty(own.pop("schema")), backend=own.get("backend", "auto"))
    return own


def _pretty(value: Any, indent: str = "") -> str:
    """JSON for a narrow box: only what does not fit on a line is broken."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict) or len(flat) < 30:
        return flat
    lines = [
        f"{indent} {json.dumps(key)}: {_pretty(each, indent + ' ')}" for key, each in value.items()
    ]
    return "{\n" + ",\n".join(lines) + "}"


def layout() -> Markup:
    def only(kind: str, *children: Child) -> Markup:
        return tag("div", children, cls="fields only", data_class={"on": ["ui.form.type", kind]})

    def code(name: str, label: str, codec: str = "text") -> Markup:
        return controls.area(
            f"ui.form.{name}",
            codec,
            cls="code",
            aria_label=label,
            spellcheck="false",
            rows=2,
            dir="ltr",
        )

    def choose(name: str, label: str, *options: str) -> Markup:
        return tag(
            "label",
            label,
            controls.select(f"ui.form.{name}", label, {o: o for o in options}),
            cls="spread",
        )

    def hint(text: str) -> Markup:
        return tag("p", text, cls="help")

    ready = {
        row["title"]: {
            "set": {
                "recipe.prompt": row["prompt"],
                "recipe.chat": True,
                "recipe.max_tokens": row["max_tokens"],
                **{f"ui.form.{name}": value for name, value in typed(row["constraint"]).items()},
            },
            **job("generate"),
        }
        for row in examples.CONSTRAINTS
    }
    kinds = {name: kind.title for name, kind in Constraint.registry.items()}
    editor = card(
        tag("h2", "Constraint"),
        controls.menu("Ready examples ▾", {"With their prompts": ready}, cls="ready"),
        controls.select("ui.form.type", "Kind of constraint", kinds),
        only("regex", code("pattern", "Pattern")),
        only("choice", code("options", "Options to choose from", "lines"), hint("One a line.")),
        only(
            "json_schema",
            code("json_schema", "Schema"),
            choose("backend", "Backend", "auto", "outlines", "llguidance"),
        ),
        only("grammar", code("text", "Grammar"), choose("syntax", "Syntax", "lark", "gbnf")),
        only(
            "ban",
            code("words", "Banned words", "lines"),
            hint("Words or phrases, parted by commas or lines."),
        ),
        only(
            "format",
            choose("unit", "Unit", "words", "sentences", "bullets", "paragraphs"),
            tag("label", "At least", controls.number("ui.form.min"), cls="spread"),
            tag(
                "label",
                "At most",
                controls.number("ui.form.max", True, placeholder="any"),
                cls="spread",
            ),
        ),
        problem("constraint"),
        slot("compiled", "compiled", aria_live="polite"),
        cls="fields",
    )
    text = controls.area(
        "ui.text",
        cls="code",
        aria_label="Text to check",
        placeholder="Type or paste a text",
        spellcheck="false",
    )
    checker = card(
        tag("h2", "Would this text pass?"),
        text,
        problem("text"),
        slot("verdict", aria_live="polite"),
        cls="fields",
    )
    return join(editor, checker)


def compiled(rule: Constraint) -> Markup:
    found = rule.compiled()
    said = (
        "△ Enforced in part"
        if any("standard" not in each for each in found.warnings)
        else "✓ Enforced"
    )
    lark = None
    if isinstance(found.language, Parser) and getattr(rule, "syntax", "") == "gbnf":
        lark = tag(
            "details", tag("summary", "As it is read, in Lark"), tag("pre", found.language.lark)
        )
    return join(
        tag(
            "p",
            tag("b", f"{said} by {found.backend}. ", cls="good" if said[0] == "✓" else "bad"),
            found.why,
            cls="help",
        ),
        map(note, found.warnings),
        lark,
    )


def verdict(engine: Engine, rule: Constraint, text: str) -> Markup:
    if not text:
        return join()
    result, (second,) = engine.check(rule, text), rule.validity([text])
    if result.accepted:
        doubt = (
            note(f"But it is not valid: {second.detail}.") if second.status == "invalid" else None
        )
        return join(tag("b", "✓ It passes.", cls="good"), doubt)
    at = result.position or 0
    before = "…" * (at > _AROUND) + text[max(0, at - _AROUND) : at]
    culprit = visible(text[at].encode()) if at < len(text) else " "
    excerpt = tag(
        "p",
        visible(before.encode()),
        tag("mark", culprit),
        visible(text[at + 1 : at + 9].encode()),
        cls="excerpt",
    )
    remark = ""
    if second.status == "valid":
        remark = (
            "It is valid, but not as the mask writes it: "
            f"{_STRICTER.get(rule.type, 'white space is limited')}."
        )
    elif second.status == "invalid" and rule.type == "json_schema":
        remark = f"{second.detail[:1].upper()}{second.detail[1:]}."
    return join(
        excerpt, tag("p", f"✕ {result.message}", cls="bad help"), note(remark) if remark else None
    )

"""The constraint's editor, what it compiles to, and "Would this text pass?"."""

from collections.abc import Sequence

from markupsafe import Markup

from engine import DecodingError
from engine.constraints import Constraint, with_typed_place
from engine.vocabulary import visible
from playground.features.constrain import closer, jumping
from playground.features.constrain.scene import (
    FORM,
    ConstrainScene,
    ConstrainState,
    fill_form,
    put_in_form,
    typed,
)
from playground.ui import controls, presets
from playground.ui.actions import Action, Job
from playground.ui.cards import card, count, note
from playground.ui.labels import fitted
from playground.ui.markup import Child, join, problem, slot, tag
from playground.ui.state import set_prompt, set_recipe

_AROUND = 24  # characters shown either side of a rejected one
_EXPLAINED = ("format", "json", "json_schema")  # their messages say when a text is valid
_STRICTER = {
    "grammar": "a warning above says how it reads the grammar",
}
_SWITCHES = {  # off, and on
    "variants": ("whole words only", "with longer forms"),
    "clean_end": ("it may run on", "with a clean end"),
}


def layout() -> Markup:
    def only(kind: str, *children: Child) -> Markup:
        return tag("div", children, cls="fields", data_show=[FORM / "type", kind])

    def code(name: str, label: str, codec: str = "text") -> Markup:
        field = f"constraint.{name.removeprefix('json_')}"
        return controls.code(FORM / name, field, codec, aria_label=label)

    def choose(name: str, label: str, *options: str) -> Markup:
        return tag(
            "label",
            label,
            controls.select(FORM / name, label, {o: o for o in options}),
            cls="spread",
        )

    def hint(text: str) -> Markup:
        return tag("p", text, cls="help")

    ready: dict[str, Sequence[Action]] = {
        row["title"]: [
            set_prompt(row["prompt"]) | set_recipe(max_tokens=row["max_tokens"]),
            fill_form(row["constraint"]),
            Job("generate"),
        ]
        for row in presets.CONSTRAINTS
    }
    kinds = {name: kind.title for name, kind in Constraint.registry.items()}
    editor = card(
        tag("h2", "Constraint"),
        controls.menu("Ready examples ▾", {"With their prompts": ready}, cls="ready"),
        controls.select(FORM / "type", "Kind of constraint", kinds),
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
            controls.checkbox(FORM / "variants", "Also ban longer forms"),
        ),
        only(
            "format",
            choose("unit", "Unit", "words", "sentences", "bullets", "paragraphs"),
            tag("label", "At least", controls.number(FORM / "min"), cls="spread"),
            tag(
                "label",
                "At most",
                controls.number(FORM / "max", True, placeholder="any"),
                cls="spread",
            ),
            controls.checkbox(FORM / "clean_end", "End cleanly at the limit"),
        ),
        problem("constraint"),
        slot("compiled", "compiled", aria_live="polite"),
        jumping.switch(),
        cls="fields",
    )
    text = controls.area(
        ConstrainState.at("text"),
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


def ran_with(scene: ConstrainScene) -> Markup | None:
    """The run's own constraint, while the editor holds another."""
    if not scene.rule_is_edited:
        return None
    if difference := jumping.only_difference(scene):
        return difference
    fields = scene.rule.model_dump(mode="json", exclude={"jump_forward"})
    settings = ("type", "backend", "syntax", *_SWITCHES)
    values = [value for name, value in typed(fields).items() if name not in settings]
    parts = [", ".join(value) if isinstance(value, list) else str(value) for value in values]
    parts += [
        f"({words[bool(fields[name])]})" for name, words in _SWITCHES.items() if name in fields
    ]
    source = tag("bdi", fitted(" ".join(" ".join(parts).split()), 200), cls="token", dir="ltr")
    back = controls.button("Put it back in the editor", put_in_form(scene.rule), cls="link")
    return note(
        f"This text was written under another constraint. {scene.rule.title}: ", source, back
    )


def compiled(scene: ConstrainScene) -> Markup:
    rule = scene.typed_rule
    try:
        found = rule.compiled()
    except DecodingError as error:
        if rule.type != "json_schema":
            raise
        placed = with_typed_place(str(error), scene.ui.form.json_schema)
        raise DecodingError(placed, error.field) from None
    by = "our Earley parser" if found.backend == "earley" else found.backend
    said = f"✓ Enforced by {by}. "
    if rule.type == "grammar" and found.warnings:
        said = f"△ Enforced by {by}, with {count(len(found.warnings), 'warning')}. "
    elif any("standard" not in each for each in found.warnings):
        said = f"△ Enforced in part by {by}. "
    return join(
        tag("p", tag("b", said, cls="good" if said[0] == "✓" else "bad"), found.why, cls="help"),
        closer.offer(scene),
        map(note, found.warnings),
    )


def _excerpt(text: str, start: int, end: int) -> Markup:
    """The text around the part that is to blame. Past its end, the mark is on an empty place."""
    before = ("…" if start > _AROUND else "") + text[max(0, start - _AROUND) : start]
    culprit = visible(fitted(text[start:end], 4 * _AROUND).encode()) or " "
    after = fitted(text[end:], _AROUND // 2)
    return tag(
        "p", visible(before.encode()), tag("mark", culprit), visible(after.encode()), cls="excerpt"
    )


def verdict(scene: ConstrainScene) -> Markup | None:
    if not (text := scene.ui.text):
        return None
    rule = scene.typed_rule
    result, (second,) = scene.host.engine.check(rule, text), rule.validity([text])
    if result.accepted:
        doubt = (
            note(f"But it is not valid: {second.detail}.") if second.status == "invalid" else None
        )
        return join(tag("b", "✓ It passes.", cls="good"), doubt)
    at = result.position or 0
    excerpt = _excerpt(text, *(result.span or (at, at + 1)))
    remark = ""
    if second.status == "valid" and rule.type not in _EXPLAINED:
        remark = (
            "It is valid, but not as the mask writes it: "
            f"{_STRICTER.get(rule.type, 'white space is limited')}."
        )
    return join(
        excerpt, tag("p", f"✕ {result.message}", cls="bad help"), note(remark) if remark else None
    )

"""What a constraint did to a run: where it stands, and what it masked."""

from markupsafe import Markup

from engine import Choice
from engine.constraints import Validity
from engine.samplers import percent
from playground.features.constrain.automaton import automaton_drawing
from playground.features.constrain.number import opened
from playground.features.constrain.rows import MOST_NODES
from playground.features.constrain.rules import grammar_of, rules_at_the_cursor
from playground.features.constrain.scene import ConstrainScene
from playground.ui import controls
from playground.ui.cards import card, count, heading, tile
from playground.ui.markup import join, tag
from playground.ui.strip import selecting, token_span

_SIGNS = {
    "valid": "✓ valid",
    "invalid": "✕ invalid",
    "incomplete": "△ incomplete",
    "unchecked": "? unchecked",
}


def overruled(choice: Choice) -> bool:
    """Whether the model's first choice was masked."""
    return choice.table.columns[1].logits[0] is None


def legal_share(choice: Choice) -> float:
    """The mask only renormalises, so any allowed token's probability before over after gives it."""
    model, masked = choice.table.columns[:2]
    row = max(range(len(masked.probs)), key=masked.probs.__getitem__)
    return min(1.0, model.probs[row] / masked.probs[row]) if masked.probs[row] else 0.0


def text(scene: ConstrainScene) -> Markup:
    run, spans = scene.run, []
    for position, choice in enumerate(run.choices):
        if choice.token is None:
            spans.append(tag("span", "dead end", cls="tok dead", **selecting(position)))
            continue
        cls, title = "own", "The model's first choice was allowed"
        if overruled(choice):
            wanted = run.piece(choice.table.tokens[0]).label
            cls, title = "overruled", f"The model's first choice, {wanted}, was masked"
        if choice.jumped:
            cls, title = f"{cls} jumped", f"Jump-forward wrote it. {title}"
        if position in run.forced:
            cls += " forced"
        piece = run.piece(choice.token)
        spans.append(token_span(choice.token, piece, cls, title, **selecting(position)))
    return join(spans)


def sign(validity: Validity) -> Markup:
    return tag("span", _SIGNS[validity.status], cls="good" if validity.status == "valid" else "bad")


def tiles(scene: ConstrainScene) -> Markup:
    choices, enforcement = scene.run.choices, scene.run.trace.constraint
    model, masked = scene.choice.table.columns[:2]
    validity = enforcement.validity if enforcement else None
    overrulings = f"{sum(map(overruled, choices)):,} of {len(choices):,}"
    allowed, legal = "tokens are allowed here", "of the model's probability is legal"
    if scene.choice.jumped:
        allowed = "tokens are allowed: jump-forward keeps one spelling"
        legal = "of the model's probability is on that token"
    found = [
        tile(f"{masked.kept:,} of {model.kept:,}", allowed),
        tile(percent(legal_share(scene.choice)), legal),
        tile(overrulings, "times the mask overruled the model"),
        tile(sign(validity), validity.detail) if validity else tile("…", "checked when it ends"),
    ]
    return join(map(card, found))


def what_comes_next(scene: ConstrainScene) -> Markup:
    language, before = scene.rule.compiled().language, scene.run.written(scene.cursor)
    expected = tag("bdi", language.expected(before), cls="token", dir="ltr")
    forced = language.forced(before).replace("\n", "↵").replace(" ", "·")
    partial = before.decode(errors="ignore").encode() != before
    return join(
        tag("span", "May come next ", expected),
        tag("span", "Forced text ", tag("bdi", forced, cls="token") if forced else "none"),
        tag("span", "The text so far ends inside a character.") if partial else None,
    )


def automaton_heading(scene: ConstrainScene) -> Markup:
    if scene.why_not_drawn:
        return heading("Automaton", tag("span", scene.why_not_drawn, cls="legend"))
    if grammar_of(scene):
        order = "just before this token, from the outermost in"
        return heading("The rules that the text is inside", tag("span", order, cls="legend"))
    if (diagram := scene.diagram) is None:
        why = "llguidance parses as it goes, so there is no automaton to draw"
        return heading("The grammar here", tag("span", why, cls="legend"))
    size, shown = count(diagram.states, "state"), len(scene.states_shown)
    if len(diagram) < diagram.states:
        size += f", folded to {len(diagram):,}"
    if shown < len(diagram):
        size += f"; the {shown} nearest are shown"
    has_more = len(diagram) <= MOST_NODES and (scene.ui.whole or shown < len(diagram))
    show_all = controls.toggle(scene.ui.at("whole"), "Show all", data_key="whole")
    return heading("Automaton", tag("span", size, cls="legend"), show_all if has_more else None)


def automaton(scene: ConstrainScene) -> Markup | None:
    if grammar := grammar_of(scene):
        return rules_at_the_cursor(scene, grammar)
    if (diagram := scene.diagram) is None:
        return None
    return automaton_drawing(scene.width("automaton"), diagram, scene.progress, scene.states_shown)


def automaton_caption(scene: ConstrainScene) -> Markup | None:
    if (diagram := scene.diagram) is None:
        compiled = scene.rule.compiled()
        is_a_schemas = compiled.backend == "llguidance" and scene.rule.type == "json_schema"
        return join(f"Why llguidance: {compiled.why}") if is_a_schemas else None
    has_spaces = any("·?" in edge.label for edge in diagram.edges)
    has_numbers = any(edge.label.endswith(("‹number›", "‹integer›")) for edge in diagram.edges)
    return join(
        opened(scene.progress),
        "Green is the path so far, and thick blue is what this token crosses. A double ring may "
        "stop.",
        " ·? is an optional space." if has_spaces else None,
        " A number's states are drawn as one edge, and more digits may follow at its end."
        if has_numbers
        else None,
    )

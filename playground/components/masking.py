"""What a constraint did to a run: where it stands, what it masked, and whether it was needed."""

from markupsafe import Markup

from engine import Choice
from engine.constraints import Automaton, Diagram, Language, Validity
from engine.samplers import percent
from engine.studies import Reliability
from playground.components import controls
from playground.components.cards import bar, card, count, heading, note, tile
from playground.components.strip import selecting, token_span
from playground.figures.automaton import MOST_NODES, Progress, automaton_figure, neighbourhood
from playground.figures.canvas import blank
from playground.markup import join, tag
from playground.protocol import Lazy, View, ViewRequest
from playground.runs import StoredRun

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


def text(run: StoredRun) -> Markup:
    spans = []
    for position, choice in enumerate(run.trace.choices):
        shared = selecting(position)
        if choice.token is None:
            spans.append(tag("span", "dead end", cls="tok dead", **shared))
            continue
        wanted = run.piece(choice.table.tokens[0]).label
        kind, title = (
            ("overruled", f"The model's first choice, {wanted}, was masked")
            if overruled(choice)
            else ("own", "The model's first choice was allowed")
        )
        spans.append(
            token_span(
                run, choice.token, kind + " forced" * (position in run.given), title, **shared
            )
        )
    return join(spans)


def sign(validity: Validity) -> Markup:
    return tag("span", _SIGNS[validity.status], cls="good" if validity.status == "valid" else "bad")


def tiles(run: StoredRun, position: int) -> Markup:
    choices, enforcement = run.trace.choices, run.trace.constraint
    model, masked = choices[position].table.columns[:2]
    validity = enforcement.validity if enforcement else None
    return join(
        card(tile(f"{masked.kept:,} of {model.kept:,}", "tokens are allowed here")),
        card(tile(percent(legal_share(choices[position])), "of the model's probability is legal")),
        card(
            tile(
                f"{sum(map(overruled, choices)):,} of {len(choices):,}",
                "times the mask overruled the model",
            )
        ),
        card(
            tile(sign(validity), validity.detail) if validity else tile("…", "checked when it ends")
        ),
    )


def fill_position(
    view: View, request: ViewRequest, run: StoredRun, language: Language, position: int, whole: bool
) -> None:
    before, after = run.written(position), run.written(position + 1)
    panels = view.panels
    forced = language.forced(before)
    panels["next"] = join(
        tag(
            "span", "May come next ", tag("bdi", language.expected(before), cls="token", dir="ltr")
        ),
        tag(
            "span",
            "Forced text ",
            tag("bdi", forced.replace("\n", "↵").replace(" ", "·"), cls="token")
            if forced
            else "none",
        ),
        tag("span", "The text so far ends inside a character.")
        if before.decode(errors="ignore").encode() != before
        else None,
    )
    if not isinstance(language, Automaton):
        panels["automaton-head"] = heading(
            "The grammar here",
            tag(
                "span",
                "llguidance parses as it goes, so there is no automaton to draw",
                cls="legend",
            ),
        )
        panels["automaton"], panels["automaton-caption"] = blank(), join()
        return
    diagram, canvas = Diagram.of(language), request.canvas("automaton")
    progress = Progress(diagram.walk(before), diagram.walk(after))
    nodes = neighbourhood(canvas, diagram, progress, whole)
    size = count(diagram.states, "state") + f", folded to {len(diagram):,}" * (
        len(diagram) < diagram.states
    )
    size += f"; the {len(nodes)} nearest are shown" * (len(nodes) < len(diagram))
    can = len(diagram) <= MOST_NODES and (whole or len(nodes) < len(diagram))
    panels["automaton-head"] = heading(
        "Automaton",
        tag("span", size, cls="legend"),
        controls.toggle("ui.whole", "Show all", data_key="whole") if can else None,
    )
    panels["automaton"] = Lazy(
        (run.id, position, whole, canvas),
        lambda: automaton_figure(canvas, diagram, progress, nodes),
    )
    spaces = " ·? is an optional space." * any("·?" in edge.label for edge in diagram.edges)
    panels["automaton-caption"] = join(
        "Green is the path so far, and thick blue is what this token crosses. A double ring "
        f"may stop.{spaces}"
    )


def attempts(about: str, found: Reliability) -> Markup:
    rows = []
    for way, own in found.ways.items():
        good = sum(each.valid for each in own)
        meter = tag(
            "summary",
            tag("span", way),
            bar(good / max(1, len(own)), "drafted"),
            tag("span", f"{good} of {len(own)} valid"),
            cls="meter",
        )
        texts = [
            tag(
                "li",
                tag(
                    "b",
                    "✓ " if each.valid else f"✕ {each.detail} ",
                    cls="good" if each.valid else "bad",
                ),
                tag("bdi", each.text[:300]),
            )
            for each in own
        ]
        rows.append(tag("details", meter, tag("ul", texts), cls="way"))
    return join(rows, note(f"{about} Each prompt states the rule. Click a row for its answers."))

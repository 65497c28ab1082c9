"""The lanes that have run: their texts, where they part, and their figures."""

from markupsafe import Markup

from engine import metrics
from engine.models import common_length
from engine.studies import DEFINITIONS
from playground.features.base import registry
from playground.features.base.branching import outdated_note
from playground.features.base.details import terms_table
from playground.features.compare.state import CompareScene, title
from playground.runs.run import same_settings
from playground.ui import controls, labels, strip
from playground.ui.cards import card, note, table, token
from playground.ui.markup import join, tag
from playground.ui.state import CURSOR, go_to, set_recipe
from playground.ui.svg.lanes import lanes_drawing

_FIGURES = {
    "mean_logprob": ("mean log-probability", ".2f"),
    "perplexity": ("perplexity", ",.2f"),
    "repetition": ("repetition", ".0%"),
    "type_token_ratio": ("type-token ratio", ".2f"),
    "distinct_2": ("distinct 2-grams", ".2f"),
    "distinct_3": ("distinct 3-grams", ".2f"),
    "mean_kept": ("mean tokens kept", ",.1f"),
    "passes": ("passes", ","),
    "seconds": ("seconds", ".2f"),
}


def editions(scene: CompareScene) -> object:
    return [run.edition for run in scene.runs], scene.ui.names


def texts(scene: CompareScene) -> Markup:
    return join(_text(scene, number) for number in range(len(scene.runs)))


def _text(scene: CompareScene, number: int) -> Markup:
    """Marked where the lanes first part, and where this one leaves the last of the others."""
    run, others = scene.runs[number], [*scene.runs[:number], *scene.runs[number + 1 :]]
    trace = run.trace
    shared = max((common_length(trace.tokens, each.trace.tokens) for each in others), default=0)
    marks = {shared: "From here this lane is alone", scene.parting: "The lanes part here"}
    tokens = [
        strip.token_span(
            id,
            run.piece(id),
            ("own" if position < shared else "") + (" parts" if position in marks else ""),
            marks.get(position, f"Token {position + 1}"),
            data_action=[go_to(position)],
            data_class={"current": [CURSOR, position]},
        )
        for position, id in enumerate(trace.tokens)
    ]
    validity = trace.constraint and trace.constraint.validity
    unended = run.stepped and trace.finish == "length"  # Step set that length, not the visitor
    ending = [trace.finish_detail, f" It is {validity.status}." if validity else ""]
    name, badge = f"Lane {number + 1}", tag("span", str(number + 1), cls="lane-number")
    return card(
        tag(
            "div",
            tag("h2", badge, " ", scene.names[number], title=title(trace.recipe)),
            None if scene.offline else _opener(scene, number),
            cls="spread",
        ),
        tag("div", tokens, cls="strip", dir="auto", tabindex=0, role="group", aria_label=name),
        strip.as_read(run),
        None if unended else note(ending),
        cls="lane",
    )


def _opener(scene: CompareScene, number: int) -> Markup:
    run = scene.runs[number]
    recipe = run.trace.recipe
    home = registry.home_of([recipe])
    actions = home.switch_to(*home.show([run.saved()]))
    if recipe.seed != scene.run.trace.recipe.seed:
        actions.append(set_recipe(seed=recipe.seed))
    return controls.button("Open", *actions, cls="link", aria_label=f"Open lane {number + 1}")


def figures(scene: CompareScene) -> Markup:
    found = [metrics(run.trace) for run in scene.runs]
    rows = [
        [
            tag("details", tag("summary", label), note(DEFINITIONS[key]), title=DEFINITIONS[key]),
            *("–" if lane[key] is None else format(lane[key], style) for lane in found),
        ]
        for key, (label, style) in _FIGURES.items()
    ]
    names = [f"{number}: {name}" for number, name in enumerate(scene.names, 1)]
    return table(["click for its definition", *names], rows)


def change(scene: CompareScene) -> Markup:
    ran, lanes = [run.trace.recipe for run in scene.runs], scene.lane_recipes
    same = len(ran) == len(lanes) and all(
        now is None or (same_settings(was, now) and was.constraint == now.constraint)
        for was, now in zip(ran, lanes, strict=True)
    )
    legend = tag("span", "blue = shared with another lane · dashed = where they part", cls="legend")
    return legend if same else strip.rerun_button()


def remarks(scene: CompareScene) -> Markup:
    warnings = dict.fromkeys(warning for run in scene.runs for warning in run.trace.warnings)
    afresh = [
        f"Lane {number} is decoded afresh for each length, so Step can change its earlier tokens."
        for number, run in enumerate(scene.runs, 1)
        if run.stepped and not run.trace.recipe.strategy.resumable
    ]
    return join(outdated_note(scene), map(note, [*warnings, *afresh]))


def place(scene: CompareScene) -> Markup:
    return join(f"Token {scene.cursor + 1:,} of {max(1, scene.count):,}")


def distributions(scene: CompareScene) -> Markup:
    at = scene.cursor
    lanes = [
        (f"{number}: {name}", run.choices[at] if at < len(run.choices) else None, run.trace.pieces)
        for number, (name, run) in enumerate(zip(scene.names, scene.runs, strict=True), 1)
    ]
    return lanes_drawing(scene.width("distributions"), lanes)


def reasons(scene: CompareScene) -> Markup:
    """Each lane's own reason for its token, with what its strategy weighed."""
    items, at = [], scene.cursor
    for number, run in enumerate(scene.runs, 1):
        if at >= len(run.choices):
            continue
        choice, weighed = run.choices[at], None
        if choice.terms:
            terms = terms_table(choice.terms, choice.token, run.piece)
            weighed = tag(
                "details", tag("summary", "What it weighed"), terms, data_key=f"terms-{number}"
            )
        taken = None if choice.token is None else token(run.piece(choice.token))
        reason = labels.readable(f" {run.trace.reason(at)}")
        items.append(tag("li", tag("b", f"Lane {number} "), taken, reason, weighed))
    return tag("ul", items, cls="lane-reasons", aria_label="Why each lane took its token")


def distributions_caption(scene: CompareScene) -> Markup:
    where, later = "The lanes agree on every token.", ""
    if (parting := scene.parting) is not None:
        where = f"The lanes part at token {parting + 1:,}."
        if scene.cursor > parting:
            later = " Here they follow different texts, so the model's own numbers differ too."
    key = " Dashed is the model, and filled is after the lane's samplers. Click any token above."
    return join(tag("b", where), later, key)

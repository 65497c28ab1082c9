"""The offer to close a schema's objects, where that alone keeps it from having a drawing."""

from markupsafe import Markup

from engine.constraints import Automaton, Constraint, Diagram, closed
from playground.features.constrain.scene import FORM, ConstrainScene
from playground.ui import controls
from playground.ui.actions import Job, Reveal, Set
from playground.ui.cards import count
from playground.ui.markup import tag


def offer(scene: ConstrainScene) -> Markup | None:
    """For the schema in the editor, once the closed one has been compiled and drawn."""
    form = scene.ui.form
    if form.type != "json_schema" or isinstance(scene.typed_rule.compiled().language, Automaton):
        return None
    try:
        text, objects = closed(form.json_schema)
        rule = Constraint.parse(form.constraint() | {"schema": text})
        if not isinstance(language := rule.compiled().language, Automaton):
            return None
        Diagram.of(language)
    except ValueError:  # with the added keys it is over a limit
        return None
    button = controls.button(
        f"Close the {'object' if objects == 1 else 'objects'} and draw",
        Set({FORM / "json_schema": text}),
        Job("generate"),
        Reveal("automaton"),
    )
    meaning = (
        f'This adds "additionalProperties": false to {count(objects, "object")} and runs the '
        "schema. Keys that it does not list are then refused. Undo takes it back."
    )
    return tag("div", button, tag("p", meaning, cls="help"), cls="closer")


def in_place_of_the_drawing(scene: ConstrainScene) -> Markup | None:
    return None if scene.rule_is_edited else offer(scene)

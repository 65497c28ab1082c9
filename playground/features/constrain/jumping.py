"""Jump-forward on the page: its switch, and what it saved."""

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError
from playground.features.constrain.scene import FORM, ConstrainScene
from playground.ui import controls
from playground.ui.cards import count, note
from playground.ui.markup import join, tag

_SWITCH = FORM / "jump_forward"
_NOTHING = (
    "Jump-forward found no token to jump: at every step the text could go on in several ways, or "
    "a longer token could reach past the forced text."
)


def switch() -> Markup:
    about = (
        "Text that the constraint forces is written in one pass. Its other spellings are "
        "excluded, so a seed's text can differ."
    )
    return join(
        controls.checkbox(_SWITCH, "Jump forward over forced text", title=about),
        tag("p", about, cls="help", data_show=[_SWITCH]),
    )


def savings(scene: ConstrainScene) -> Markup | None:
    trace = scene.run.trace
    if not (trace.recipe.constraint and trace.recipe.constraint.jump_forward):
        return None
    if not (jumped := len(trace.jumped)):
        return note(_NOTHING) if trace.finish else None
    saved, passes, given = trace.passes_saved, trace.passes, len(trace.recipe.prefix)
    since = f" after the {count(given, 'token')} that this branch began with" if given else ""
    return tag(
        "p",
        tag("span", "jumped", cls="jumped"),
        f" marks the {count(jumped, 'token')} that jump-forward wrote. ",
        tag("b", f"It saved {count(saved, 'pass', 'passes')}" if saved else "It saved no pass"),
        f"{since}: {passes:,} in place of {passes + saved:,}." if saved else f"{since}.",
        cls="legend keys",
    )


def only_difference(scene: ConstrainScene) -> Markup | None:
    """A note for a run whose constraint differs from the editor's by the switch alone."""
    ran = scene.rule.jump_forward
    try:
        alike = scene.typed_rule.model_copy(update={"jump_forward": ran}) == scene.rule
    except (DecodingError, ValidationError):
        return None
    way = "with" if ran else "without"
    return note(f"This text was written {way} jump-forward.") if alike else None

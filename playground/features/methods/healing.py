"""Token healing: the first token's distribution with it and without it."""

from collections.abc import Sequence

from markupsafe import Markup

from engine import DecodingError, Recipe, Trace
from playground.features.base.probe import Place, Probe
from playground.ui import controls
from playground.ui.actions import Job
from playground.ui.cards import note, token
from playground.ui.markup import join, tag
from playground.ui.state import set_recipe
from playground.ui.svg.lanes import lanes_drawing


class HealingProbe(Probe):
    name, title = "healing", "Healing"
    about = "The first token with and without token healing, for a prompt that ends inside a token."

    def recipes(self, place: Place) -> Sequence[Recipe]:
        if place.trace.opening.decoder_start:
            raise DecodingError(
                "An encoder-decoder model does not go on from its prompt, so it needs no healing."
            )
        first = place.settings.replace(
            prefix=(), max_tokens=1, strategy={"type": "greedy"}, stop=()
        )
        return [first.replace(heal=heal) for heal in (False, True)]

    def drawing(self, place: Place, traces: Sequence[Trace], width: int) -> Markup | None:
        plain, healed = traces
        if not healed.opening.healed:
            return None
        last = healed.pieces[healed.opening.healed[0]].label
        titles = f"As typed: after {last}", f"Healed: in place of {last}"
        lanes = zip(titles, (plain, healed), strict=True)
        return lanes_drawing(
            min(width, 800), [(t, each.choices[0], each.pieces) for t, each in lanes]
        )

    def words(self, place: Place, traces: Sequence[Trace]) -> Markup:
        healed, is_on = traces[1], place.trace.recipe.heal
        if not healed.opening.healed:
            why = [warning for warning in healed.warnings if "healing" in warning]
            return note(why, " Options has the prompt's form.")
        switch = controls.button(
            f"Generate {'without' if is_on else 'with'} healing",
            set_recipe(heal=not is_on),
            Job("generate"),
            cls="link",
        )
        return join(
            tag(
                "p",
                tag("b", "This is always about the output's first token."),
                " The prompt's last token is ",
                token(healed.pieces[healed.opening.healed[0]]),
                ". If it is only the start of a longer token, the model may not expect the rest. "
                "Healing takes it back, and allows only tokens that begin with it. Dashed is the "
                "model, filled is after the samplers, and ◀ marks the likeliest. ",
                switch,
                cls="caption",
            )
        )

"""Which early layer DoLa chose at a step."""

from markupsafe import Markup

from engine import Trace
from engine.strategies import LayerChoice
from playground.features.base.details import detail_panel
from playground.features.base.step import StepwiseState
from playground.ui import controls
from playground.ui.actions import Reveal
from playground.ui.cards import note, table
from playground.ui.markup import join, tag
from playground.ui.strip import shade


@detail_panel(LayerChoice, "The early layer")
def layer_choice(choice: LayerChoice, trace: Trace) -> Markup:
    largest = max(*choice.divergences, 1e-9)
    titles = ["layer", *(f"{n} ◀" if n == choice.chosen else str(n) for n in choice.layers)]
    cells = [
        tag("span", f"{value:.3g}", cls="heat-cell", style=shade(value / largest))
        for value in choice.divergences
    ]
    lens = StepwiseState.put(probe="layers"), Reveal("probe-words")
    return join(
        tag("div", table(titles, [["divergence", *cells]]), cls="layer-choice"),
        note(
            f"Layer {choice.chosen} differs most from the last here, so DoLa chose it. ",
            controls.button("See all the layers", *lens, cls="link live-only"),
        ),
    )

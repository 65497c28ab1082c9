"""The panels above the tabs."""

import datetime

from markupsafe import Markup

from playground.features.base import export_card, paste_card
from playground.features.base.panel import Panel
from playground.features.base.scene import CONTEXT, Scene
from playground.ui import conversation, header
from playground.ui.markup import join


def cards() -> Markup:
    """Those that the header's buttons unfold."""
    return join(paste_card.layout(), export_card.layout())


def _status(scene: Scene) -> Markup:
    model = str(scene.recipe.get("model"))
    run = scene.host.store.get(scene.ui.run_ids[0]) if len(scene.ui.run_ids) == 1 else None
    return header.status(scene.host.engine.loaded(model), run)


def _prompt_key(scene: Scene) -> object:
    spec = scene.host.engine.registry.loaded_spec(str(scene.recipe.get("model")))
    return [scene.recipe.get(name) for name in CONTEXT], id(spec), datetime.date.today()


HEADER_PANELS = {
    "status": Panel(_status),
    "template": Panel(lambda s: header.template_note(s.host.engine, str(s.recipe.get("model")))),
    "prompt-tokens": Panel(
        lambda scene: header.prompt_tokens(scene.host.engine, scene.recipe), key=_prompt_key
    ),
    "pasted": Panel(paste_card.reading, key=paste_card.key),
    "exported": Panel(export_card.request, key=export_card.key),
    "turns": Panel(
        lambda scene: conversation.turns(scene.typed.get("messages")),
        key=lambda scene: conversation.outline(scene.typed.get("messages")),
    ),
}

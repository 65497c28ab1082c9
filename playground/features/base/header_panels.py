"""The panels above the tabs."""

from markupsafe import Markup

from playground.features.base.panel import Panel
from playground.features.base.scene import Scene
from playground.ui import conversation, header


def _status(scene: Scene) -> Markup:
    model = str(scene.recipe.get("model"))
    run = scene.host.store.get(scene.ui.run_ids[0]) if len(scene.ui.run_ids) == 1 else None
    return header.status(scene.host.engine.loaded(model), run)


HEADER_PANELS = {
    "status": Panel(_status),
    "template": Panel(lambda s: header.template_note(s.host.engine, str(s.recipe.get("model")))),
    "prompt-tokens": Panel(lambda scene: header.prompt_tokens(scene.host.engine, scene.recipe)),
    "turns": Panel(
        lambda scene: conversation.turns(scene.typed.get("messages")),
        key=lambda scene: conversation.outline(scene.typed.get("messages")),
    ),
}

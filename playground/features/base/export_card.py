"""The header's card that writes the page's settings as a request for another engine."""

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, export_settings, problems
from engine.errors import look_up
from engine.interop import ENGINES
from playground.features.base.scene import Scene
from playground.ui import controls, labels
from playground.ui.actions import Copy, Set
from playground.ui.cards import card, count, heading, note
from playground.ui.markup import join, slot, tag
from playground.ui.state import EXCHANGE, EXPORTING

ENGINE, FORM = EXCHANGE / "write_for", EXCHANGE / "form"


def layout() -> Markup:
    engines = {key: f"For {each.title}" for key, each in ENGINES.items()}
    close = controls.button("✕", Set({EXPORTING: False}), cls="icon", aria_label="Close the export")
    choose = controls.select(ENGINE, "Write it for", engines, data_key="write-for")
    return card(
        heading("These settings, as a request", choose, close),
        slot("exported", "fields", data_show=[EXPORTING]),
        cls="exchange fields",
        data_show=[EXPORTING],
    )


def _has_encoder(scene: Scene) -> bool:
    spec = scene.host.engine.registry.loaded_spec(str(scene.recipe.get("model")))
    return spec is not None and spec.is_encoder_decoder


def key(scene: Scene) -> object:
    try:
        return scene.request().model_dump_json(), scene.exchange, _has_encoder(scene)
    except (DecodingError, ValidationError) as error:
        return str(error)


def request(scene: Scene) -> Markup:
    typed = scene.exchange
    try:
        engine, recipe = look_up(ENGINES, typed.write_for, "engine"), scene.request()
        form = typed.form if typed.form in engine.forms else next(iter(engine.forms))
        found = export_settings(recipe, typed.write_for, form, encoder_decoder=_has_encoder(scene))
    except (DecodingError, ValidationError) as error:
        return note(f"No request can be written yet. {problems(error)[0].message}")
    forms = [
        controls.button(
            each.title, Set({FORM: name}), aria_pressed=str(name == form).lower(), data_key=name
        )
        for name, each in engine.forms.items()
    ]
    chooser = tag("div", forms, cls="chooser", role="group", aria_label="Form")
    copy = controls.copy_button("Copy", Copy(found.text), cls="lead")
    lost = [tag("p", f"△ {each}", cls="warning") for each in found.lost]
    length = tag("b", f"The answer is cut off after {count(recipe.max_tokens, 'token')}")
    model = f". Change that under Options. The model is this page's, {recipe.model}."
    return join(
        tag("div", copy, chooser, tag("span", labels.settings(recipe), cls="help"), cls="tools"),
        tag("p", length, model),
        lost or tag("p", "✓ Nothing is left out.", cls="good help"),
        tag("pre", found.text, cls="copy", tabindex=0),
        tag(
            "p",
            f"{found.usage} The same seed gives another text there. {engine.remark}",
            cls="help",
        ),
    )

"""Pasting another engine's settings, and writing a lane in its terms."""

import json
from typing import Any

from markupsafe import Markup

from engine import DecodingError, Recipe, export_settings, read_settings
from engine.extend import Stage
from engine.interop import ENGINES, under
from playground.features.base import registry
from playground.features.compare.editor import added
from playground.features.compare.state import CompareScene, CompareState, lane_of
from playground.ui import controls
from playground.ui.actions import Job
from playground.ui.cards import card, heading, note, table
from playground.ui.markup import join, slot, tag
from playground.ui.state import set_recipe

at = CompareState.at
_EXAMPLE = "llama-cli -m model.gguf --temp 1.5 --top-p 0.8"


def layout() -> Markup:
    names = {key: engine.title for key, engine in ENGINES.items()}
    box = controls.area(
        at("pasted"),
        cls="code",
        rows=3,
        aria_label="Pasted settings",
        spellcheck="false",
        dir="ltr",
        placeholder=(
            "A llama.cpp command, an Ollama Modelfile, a generation_config.json, or an OpenAI or "
            "vLLM request body"
        ),
    )
    rows = [
        [
            join(tag("b", engine.title), note(engine.version)),
            tag(
                "span",
                " → ".join(Stage.registry[kind].title() for kind in engine.order),
                cls="prose",
            ),
            tag(
                "span",
                _listed(
                    {
                        engine.name(k): v
                        for k, v in engine.defaults.items()
                        if k
                        in ("do_sample", "temperature", "top_k", "top_p", "min_p", "repeat_last_n")
                    }
                )
                or "none",
                cls="prose",
            ),
        ]
        for engine in ENGINES.values()
    ]
    return card(
        heading(
            "Other engines' settings",
            controls.select(
                at("read_as"),
                "Read JSON as",
                {
                    None: "JSON is for: guess",
                    **{key: f"JSON is for: {name}" for key, name in names.items()},
                },
            ),
            controls.button("Try an example", CompareState.put(pasted=_EXAMPLE), cls="link"),
        ),
        box,
        slot("pasted", "fields", aria_live="polite"),
        tag(
            "div",
            tag("b", "Export the selected lane to"),
            controls.segments(at("export"), "Engine", names),
            cls="tools",
        ),
        slot("exported"),
        tag(
            "details",
            tag("summary", "Each engine's order and defaults"),
            tag("div", table(["engine", "order", "defaults"], rows), cls="scrolls"),
        ),
        cls="fields",
        data_show=[at("pasting")],
    )


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {json.dumps(value)}" for name, value in values.items())


def pasted(scene: CompareScene) -> Markup | None:
    if not (scene.ui.pasting and scene.ui.pasted.strip()):
        return None
    try:
        found = read_settings(scene.ui.pasted, scene.ui.read_as)
    except DecodingError as error:
        return tag("p", str(error), cls="problem", role="alert")
    engine, recipe = ENGINES[found.engine], Recipe.model_validate({"prompt": "-", **found.fields})
    steps = [*(stage.label for stage in recipe.chain), recipe.strategy.label]
    findings = {
        "Defaults that it adds": _listed(found.added),
        "Given, but without effect": ", ".join(found.inactive),
        "Ignored": ", ".join(found.ignored),
    }
    shared = {key: value for key, value in found.fields.items() if key not in ("chain", "strategy")}
    others, skipped = [], []
    for key, each in ENGINES.items():
        try:
            there = found if key == found.engine else under(key, found.values)
            others.append(lane_of(there.fields, each.title))
            if there is not found and there.ignored:
                skipped.append(f"{each.title} has no {', '.join(there.ignored)}.")
        except DecodingError as error:
            skipped.append(f"{each.title} is left out: {error}")
    home = registry.home_of([recipe])
    buttons = [
        controls.button("Add as a lane", added(lane_of(found.fields, f"Pasted {engine.title}"))),
        controls.button(
            "Compare under each engine's order",
            CompareState.put(lane=0, lanes=others),
            Job("generate"),
        ),
        controls.button(f"Use in {home.title}", *home.switch_to(home.adopt(recipe))),
        controls.button(f"Use its {', '.join(shared)}", set_recipe(**shared)) if shared else None,
    ]
    ids = (
        "Token ids belong to one model's vocabulary."
        if any(stage.type == "logit_bias" for stage in recipe.chain)
        else ""
    )
    return join(
        tag("p", f"{engine.title} ({engine.version}) would run: ", tag("b", " → ".join(steps))),
        [tag("p", f"{name}: {said}") for name, said in findings.items() if said],
        tag("div", buttons, cls="tools"),
        note(
            " ".join(
                [
                    "The engine is a guess from the fields; choose it above."
                    if found.guessed
                    else "",
                    engine.remark,
                    ids,
                    *skipped,
                ]
            )
        ),
    )


def exported(scene: CompareScene) -> Markup | None:
    ui, engine = scene.ui, scene.ui.export
    if not ui.pasting or (recipe := scene.lane_recipes[ui.selected]) is None:
        return None
    try:
        found = export_settings(recipe, engine)
    except DecodingError as error:
        return note(f"{ENGINES[engine].title} cannot express this lane: {error}")
    lost = [tag("p", f"△ {each}", cls="bad help") for each in found.lost]
    return join(
        tag("pre", found.text, cls="copy", tabindex=0),
        lost or tag("p", "✓ It runs the same chain there.", cls="good help"),
    )

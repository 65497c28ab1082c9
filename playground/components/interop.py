"""Pasting another engine's settings, and writing a lane in its terms."""

import json
from typing import Any

from markupsafe import Markup

from engine import DecodingError, Recipe, export_settings, read_settings
from engine.extend import Stage
from engine.interop import ENGINES, under
from playground.components import controls, lanes
from playground.components.cards import card, heading, note, table
from playground.markup import job, join, slot, tag

_EXAMPLE = "llama-cli -m model.gguf --temp 1.5 --top-p 0.8"


def layout() -> Markup:
    names = {key: engine.title for key, engine in ENGINES.items()}
    box = controls.area(
        "ui.pasted",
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
                "ui.read_as",
                "Read JSON as",
                {
                    None: "JSON is for: guess",
                    **{key: f"JSON is for: {name}" for key, name in names.items()},
                },
            ),
            controls.button("Try an example", {"set": {"ui.pasted": _EXAMPLE}}, cls="link"),
        ),
        box,
        slot("pasted", "fields", aria_live="polite"),
        tag(
            "div",
            tag("b", "Export the selected lane to"),
            controls.segments("ui.export", "Engine", names),
            cls="tools",
        ),
        slot("exported"),
        tag(
            "details",
            tag("summary", "Each engine's order and defaults"),
            tag("div", table(["engine", "order", "defaults"], rows), cls="scrolls"),
        ),
        cls="fields",
        data_show="ui.pasting",
    )


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {json.dumps(value)}" for name, value in values.items())


def pasted(text: str, read_as: str | None) -> Markup:
    if not text.strip():
        return join()
    try:
        found = read_settings(text, read_as)
    except DecodingError as error:
        return tag("p", str(error), cls="problem", role="alert")
    engine, recipe = ENGINES[found.engine], Recipe.model_validate({"prompt": "-", **found.fields})
    steps = [*(stage.label for stage in recipe.chain), recipe.strategy.label]
    findings = {
        "Defaults that it adds": _listed(found.added),
        "Given, but without effect": ", ".join(found.inactive),
        "Ignored": ", ".join(found.ignored),
    }
    shared = {
        f"recipe.{key}": value
        for key, value in found.fields.items()
        if key not in ("chain", "strategy")
    }
    others, skipped = [], []
    for key, each in ENGINES.items():
        try:
            there = found if key == found.engine else under(key, found.values)
            others.append(lanes.lane_of(there.fields, each.title))
            skipped += [f"{each.title} has no {', '.join(there.ignored)}."] * (
                there is not found and bool(there.ignored)
            )
        except DecodingError as error:
            skipped.append(f"{each.title} is left out: {error}")
    buttons = [
        controls.button(
            "Add as a lane", lanes.added(lanes.lane_of(found.fields, f"Pasted {engine.title}"))
        ),
        controls.button(
            "Compare under each engine's order",
            {"set": {"ui.lane": 0, "ui.lanes": others}, **job("generate")},
        ),
        controls.button(
            "Use in Sample", {"set": {"recipe.chain": found.fields["chain"], "tab": "sample"}}
        ),
        controls.button(f"Use its {', '.join(key[7:] for key in shared)}", {"set": shared})
        if shared
        else None,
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
                    "The engine is a guess from the fields; choose it above." * found.guessed,
                    engine.remark,
                    ids,
                    *skipped,
                ]
            )
        ),
    )


def exported(recipe: Recipe, engine: str) -> Markup:
    try:
        found = export_settings(recipe, engine)
    except DecodingError as error:
        return note(f"{ENGINES[engine].title} cannot express this lane: {error}")
    lost = [tag("p", f"△ {each}", cls="bad help") for each in found.lost]
    return join(
        tag("pre", found.text, cls="copy", tabindex=0),
        lost or tag("p", "✓ It runs the same chain there.", cls="good help"),
    )

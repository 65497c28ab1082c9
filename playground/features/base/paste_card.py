"""The header's card for pasting another engine's request, and its answer."""

import json
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from engine import DecodingError
from engine.extend import Stage
from engine.interop import ENGINES
from playground.features.base import registry
from playground.features.base.pasted import PastedRequest
from playground.features.base.scene import Scene
from playground.ui import controls, labels
from playground.ui.actions import Job, Set
from playground.ui.cards import card, count, heading, note, table
from playground.ui.markup import join, slot, tag
from playground.ui.state import EXCHANGE, PASTING

REQUEST, ANSWER, READ_AS = (EXCHANGE / name for name in ("request", "answer", "read_as"))
_MAIN_DEFAULTS = ("do_sample", "temperature", "top_k", "top_p", "min_p", "repeat_penalty")
_EXAMPLE = {
    REQUEST: """{
  "messages": [
    {"role": "user", "content": "My cat is called Pixel."},
    {"role": "assistant", "content": "That is a good name for a cat."},
    {"role": "user", "content": "What is my cat called?"}
  ],
  "temperature": 0.7, "top_p": 0.8, "repetition_penalty": 1.8, "max_tokens": 24, "seed": 1
}""",
    ANSWER: "Your cat is called Pixel.",
    READ_AS: None,
}


def layout() -> Markup:
    engines: dict[str | None, str] = {None: "Engine: tell it from the text"}
    engines |= {key: f"Engine: {each.title}" for key, each in ENGINES.items()}
    request = controls.area(
        REQUEST,
        cls="code",
        spellcheck="false",
        dir="ltr",
        data_key="request",
        placeholder="A request body, a curl command, Python code, a llama.cpp command, a "
        "Modelfile, a preset, or a list of settings",
    )
    answer = controls.area(ANSWER, cls="code", placeholder="Its text, or the whole response")
    boxes = [
        tag("label", tag("span", "Request or settings"), request, cls="stack"),
        tag("label", tag("span", "Its answer, if you have it"), answer, cls="stack"),
    ]
    return card(
        heading(
            "Paste a request",
            controls.button("Try an example", Set(_EXAMPLE), cls="link"),
            controls.select(READ_AS, "Read it as", engines),
            controls.button("✕", Set({PASTING: False}), cls="icon", aria_label="Close the paste"),
        ),
        tag("div", boxes, cls="paste-boxes"),
        slot("pasted", "fields", aria_live="polite", data_show=[PASTING]),
        tag("details", tag("summary", "Each engine's order and defaults"), _engines()),
        cls="exchange fields",
        data_show=[PASTING],
    )


def _engines() -> Markup:
    rows = []
    for engine in ENGINES.values():
        order = [Stage.registry[kind].title() for kind in engine.order if kind in Stage.registry]
        defaults = {engine.name(k): v for k, v in engine.defaults.items() if k in _MAIN_DEFAULTS}
        cells = (" → ".join(order), _listed(defaults) or "none")
        name = join(tag("b", engine.title), note(engine.version))
        rows.append([name, *(tag("span", cell, cls="prose") for cell in cells)])
    return tag("div", table(["engine", "order", "defaults"], rows), cls="scrolls", tabindex=0)


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {json.dumps(value)}" for name, value in values.items())


def key(scene: Scene) -> object:
    typed = scene.exchange
    return typed.request, typed.answer, typed.read_as


def reading(scene: Scene) -> Markup | None:
    """What the pasted text means, and the ways to use it."""
    if not scene.exchange.request.strip():
        return note("Paste the request that gave this answer.") if scene.exchange.answer else None
    try:
        pasted = PastedRequest.read(scene.exchange)
    except DecodingError as error:
        return tag("p", str(error), cls="problem", role="alert")
    found, engine = pasted.imported, ENGINES[pasted.imported.engine]
    findings = {
        "It also brings": ", ".join(_brought(pasted)),
        "Defaults that it adds": _listed(found.added),
        "Given, but without effect": ", ".join(found.inactive),
        "Ignored": ", ".join(found.ignored),
    }
    if pasted.answer and pasted.response:
        findings["The answer in that response"] = f"“{labels.fitted(pasted.answer, 200)}”"
    way = labels.settings(pasted.recipe.replace(seed=None))
    change = " If that is wrong, choose the engine above." if found.guessed else None
    remarks = ["It runs on the model that is picked on this page.", engine.remark]
    if pasted.has_prompt and "max_tokens" not in found.fields:
        remarks.insert(1, f"It sets no length, so it gets {pasted.recipe.max_tokens} tokens here.")
    if any(stage.type == "logit_bias" for stage in pasted.recipe.chain):
        remarks.append("Token ids belong to one model's vocabulary.")
    return join(
        tag("p", f"{engine.title} would run: ", tag("b", way)),
        tag("p", found.why, change),
        [tag("p", f"△ {warning}", cls="warning") for warning in pasted.warnings],
        [tag("p", f"{name}: {said}", cls="help") for name, said in findings.items() if said],
        tag("div", _uses(pasted), cls="tools"),
        tag("p", " ".join(remarks), cls="help"),
    )


def _brought(pasted: PastedRequest) -> list[str]:
    """Its parts beside the samplers and the strategy, in words."""
    recipe, given = pasted.recipe, pasted.imported.fields
    prefilled = recipe.conversation[-1]["role"] == "assistant"
    parts = {
        "prompt": "a prompt" if recipe.chat else "a raw prompt, with no chat template",
        "system": "a system prompt",
        "messages": count(len(recipe.messages), "message")
        + (" with a prefill" if prefilled else ""),
        "tools": count(len(recipe.tools), "tool"),
        "thinking": f"thinking {'on' if recipe.thinking else 'off'}",
        "stop": count(len(recipe.stop), "stop string"),
        "seed": f"seed {recipe.seed}",
        "max_tokens": f"a length of {count(recipe.max_tokens, 'token')}",
    }
    return [said for name, said in parts.items() if given.get(name) not in (None, "", [])]


def _uses(pasted: PastedRequest) -> Markup:
    recipe = pasted.recipe
    home = registry.home_of([recipe])
    actions = *home.switch_to(pasted.taken | home.adopt(recipe)), Job("generate")
    use = controls.button(f"Use in {home.title}", *actions, cls=None if pasted.answer else "lead")
    return join(use, [feature.offer_pasted(pasted) for feature in registry.features()])

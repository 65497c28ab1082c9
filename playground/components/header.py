"""What every tab shares: the model, the prompt, the seed and the buttons that run them."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Engine, problems
from engine.models import ModelInfo
from engine.vocabulary import Piece
from playground import examples
from playground.components import controls
from playground.components.cards import card, count, note
from playground.figures.canvas import describe
from playground.markup import job, join, problem, slot, tag
from playground.protocol import View, ViewRequest
from playground.runs import StoredRun

_PROMPT_TOKENS_SHOWN = 2000
NOT_IN_LEARN = {"absent": ["tab", "learn"]}  # a lesson has a prompt of its own, and runs nothing


def short_name(model: str) -> str:
    return model.replace("\\", "/").rstrip("/").rpartition("/")[2]


def model_names(models: Sequence[str]) -> dict[str, str]:
    """Short, where that tells them apart."""
    shorts = [short_name(model) for model in models]
    return {m: s if shorts.count(s) == 1 else m for m, s in zip(models, shorts, strict=True)}


def layout(models: Sequence[str], tabs: Mapping[str, str], sharing: Markup) -> Markup:
    top = tag(
        "header",
        tag("h1", "Decoding Playground"),
        tag(
            "div",
            tag("span", data_text="job.message"),
            tag("progress", aria_label="Progress"),
            cls="job",
            role="status",
            data_show="job.message",
        ),
        slot("status", "status"),
        controls.select("recipe.model", "Model", model_names(models), data_then=job("load")),
        sharing,
        controls.button("◐", {"theme": True}, aria_label="Light or dark", title="Light or dark"),
    )
    presets = {
        row["title"]: {
            "set": {"recipe.prompt": row["prompt"], "recipe.chat": row.get("chat", True)},
            **job("generate"),
        }
        for row in examples.PROMPTS
    }
    seed = tag(
        "div",
        tag("label", "Seed", controls.number("recipe.seed", optional=True, placeholder="any")),
        controls.button(
            "⟳",
            {"shuffle": "recipe.seed"},
            cls="icon",
            aria_label="Another seed",
            title="Another seed",
        ),
        cls="seed",
    )
    bar = tag(
        "div",
        controls.area(
            "recipe.prompt",
            cls="prompt",
            aria_label="Prompt",
            placeholder="Type a prompt. Enter generates; Shift+Enter starts a new line.",
            data_enter=job("generate"),
        ),
        controls.menu("Examples ▾", {"Prompts": presets}, cls="examples"),
        controls.toggle("options", "Options"),
        seed,
        controls.button("Step", job("step"), title="Add one step: a token, or a round"),
        controls.button("Generate", job("generate"), cls="primary", data_hide="job.stoppable"),
        controls.button("Stop", {"stop": True}, cls="primary stop", data_show="job.stoppable"),
        cls="bar",
        data_class=NOT_IN_LEARN,
    )
    buttons = [
        controls.button(title, {"set": {"tab": name}}, role="tab", data_selected=["tab", name])
        for name, title in tabs.items()
    ]
    welcome = controls.button(
        "New to decoding? Start with the lessons →",
        {"set": {"tab": "learn"}},
        cls="link welcome",
        data_class=NOT_IN_LEARN,
    )
    return join(
        top,
        bar,
        problem("", "prompt", "model", "seed"),
        _options(),
        tag("nav", tag("div", buttons, role="tablist"), welcome if "learn" in tabs else None),
    )


def _options() -> Markup:
    stops = controls.area("recipe.stop", "lines", placeholder=r"One a line; \n is a line break")
    system = controls.area("recipe.system", "optional-text", placeholder="The template's own")
    form = controls.segments("recipe.chat", "Prompt form", {True: "Chat", False: "Raw text"})
    fields = [
        tag(
            "div",
            tag("span", "Prompt form"),
            form,
            slot("template", "help"),
            problem("chat"),
            cls="stack field",
        ),
        controls.field("recipe.system", "System prompt", system),
        controls.field(
            "recipe.max_tokens", "Length, in tokens", controls.number("recipe.max_tokens")
        ),
        controls.field("recipe.stop", "Stop strings", stops),
    ]
    unfold = controls.toggle("unfolded", "Show the prompt as the model reads it", cls="link")
    return card(
        tag("div", fields, cls="option-fields"),
        unfold,
        slot("prompt-tokens", data_show="unfolded"),
        cls="options",
        data_show="options",
        data_reveal="options",
        data_class=NOT_IN_LEARN,
    )


def fill(view: View, request: ViewRequest, engine: Engine, run: StoredRun | None) -> None:
    model = str(request.recipe.get("model"))
    view.panels["status"] = _status(
        engine.loaded(model), run if run and run.trace.model.name == model else None
    )
    found = engine.registry.loaded_spec(model)
    raw = found is not None and not found.has_template
    view.panels["template"] = join("No chat template: always raw." if raw else None)
    if request.unfolded:
        view.panels["prompt-tokens"] = _prompt_tokens(request, engine, model)


def _status(info: ModelInfo | None, run: StoredRun | None) -> Markup:
    if info is None:
        return join()
    parts = [info.device.upper(), info.path if "path" in info.path else f"{info.path} path"]
    if run and not run.recorded and (rate := run.trace.tokens_per_second):
        parts.append(f"{rate:.0f} tok/s")
    detail = " ".join([f"Weights in {info.weights}, arithmetic in {info.dtype}.", *info.notes])
    return tag("span", " · ".join(parts), title=detail)


def _prompt_tokens(request: ViewRequest, engine: Engine, model: str) -> Markup:
    if (found := engine.registry.loaded_spec(model)) is None:
        return note("The tokenizer has not loaded yet.")
    fields = {name: request.recipe.get(name) for name in ("model", "prompt", "chat", "system")}
    try:
        plan = engine.plan({**fields, "max_tokens": 1, "seed": 0})
    except (DecodingError, ValidationError) as error:
        return note(problems(error)[0].message)
    tokens = plan.start.chain.context.prompt
    chips = [_chip(token, found.vocabulary.piece(token)) for token in tokens[:_PROMPT_TOKENS_SHOWN]]
    form = "In the model's chat template" if plan.recipe.chat and found.has_template else "Raw text"
    more = f"; the first {len(chips):,} are shown" if len(chips) < len(tokens) else ""
    summary = note(" ".join([f"{form}: {count(len(tokens), 'token')}{more}.", *plan.warnings]))
    return join(
        summary,
        tag("div", chips, cls="chips", tabindex=0, role="group", aria_label="Prompt tokens"),
    )


def _chip(token: int, piece: Piece) -> Markup:
    chip = tag(
        "bdi", piece.label, cls="special" if piece.special else None, title=describe(token, piece)
    )
    return join(chip, tag("br") if piece.data.endswith(b"\n") else None)

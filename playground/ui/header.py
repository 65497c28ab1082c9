"""What every tab shares: the model, the prompt, the seed and the buttons that run them."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from markupsafe import Markup
from pydantic import ValidationError

from engine import LIMITS, DecodingError, Engine, problems
from engine.models import ModelInfo
from engine.vocabulary import Piece
from playground.runs.run import StoredRun
from playground.ui import controls, conversation, presets
from playground.ui.actions import Action, Command, Export, Focus, Job, Set, Shuffle, Toggle
from playground.ui.cards import card, count, note
from playground.ui.labels import describe, model_names, short_name
from playground.ui.markup import Child, join, problem, slot, tag
from playground.ui.settings import PROMPT_FIELDS
from playground.ui.state import EXPORTING, JOB, PAGE, PASTING, RECIPE, TAB, set_prompt, set_recipe

_PROMPT_TOKENS_SHOWN = 2000
Entries = Mapping[str, Sequence[Action]]  # of a menu
_HEALING = "Take back the last token of a raw prompt or a prefill, and let the model finish it."


class Tab(Protocol):
    """What the header needs to know of a feature."""

    name: ClassVar[str]
    title: ClassVar[str]
    has_prompt: ClassVar[bool]
    verb: ClassVar[str]
    can_step: ClassVar[bool]

    @property
    def jobs(self) -> Container[str]: ...


def layout(
    models: Sequence[str], tabs: Sequence[Tab], welcome: Child, cards: Child, methods: Entries
) -> Markup:
    promptless = [tab.name for tab in tabs if not tab.has_prompt]
    hidden = {"absent": [TAB, *promptless]} if promptless else None
    top = tag(
        "header",
        tag("h1", "Decoding Playground"),
        job_progress(),
        slot("status", "status"),
        controls.select(RECIPE / "model", "Model", model_names(models), data_then=[Job("load")]),
        controls.button(
            "Paste…",
            Toggle(PASTING),
            Focus("request"),
            data_pressed=[PASTING, True],
            title="Paste another engine's request or settings",
        ),
        _sharing(),
        appearance(),
    )
    buttons = [
        controls.button(tab.title, Set({TAB: tab.name}), role="tab", data_selected=[TAB, tab.name])
        for tab in tabs
    ]
    return join(
        top,
        cards,
        tag("div", conversation.turns_slot(), data_class=hidden),
        tag("div", _prompt_bar(tabs, _examples(models, methods)), cls="bar", data_class=hidden),
        tag("div", conversation.prefill_row(), data_class=hidden),
        problem("", "prompt", "model", "seed"),
        tag("div", _options(), data_class=hidden),
        tag(
            "nav",
            tag("div", buttons, role="tablist"),
            tag("div", welcome, cls="welcome", data_class=hidden),
            _history(),
        ),
        missing_run(),
    )


def appearance() -> Markup:
    presents = controls.toggle(
        PAGE / "presenting",
        "Aa",
        cls="presents",
        aria_label="Presentation mode",
        title="Presentation mode: large type, for a projector",
    )
    theme = "Light or dark"
    return join(presents, controls.button("◐", Command("theme"), aria_label=theme, title=theme))


def job_progress() -> Markup:
    parts = tag("span", data_text=JOB / "message"), tag("progress", aria_label="Progress")
    return tag("div", parts, cls="job", role="status", data_show=[JOB / "message"])


def _sharing() -> Markup:
    entries: dict[str, Sequence[Action]] = {
        "Save the trace": [Export("trace")],
        "Save as a web page": [Export("page")],
        "Save as a lesson": [Export("lesson")],
        "The steps, as CSV": [Export("csv")],
        "The recipe, as Python": [Export("python")],
        "The settings, as a request…": [Set({EXPORTING: True}), Focus("write-for")],
        "Copy an embed link": [Export("embed")],
        "Open a trace…": [Command("open")],
        "Open another window's work": [Command("recover")],
    }
    return join(
        controls.copy_button("Copy link", Export("link")),
        controls.menu(
            "Export ▾", {"Each figure has its own SVG and PNG": entries}, cls="examples export"
        ),
        tag(
            "input",
            type="file",
            accept=".json,.gz,application/json",
            hidden=True,
            data_limit=LIMITS.trace_bytes,
        ),
    )


def _history() -> Markup:
    return tag(
        "div",
        controls.button("↶ Undo", Command("undo"), aria_label="Undo", data_offers=PAGE / "undo"),
        controls.button("↷", Command("redo"), aria_label="Redo", data_offers=PAGE / "redo"),
        controls.button(
            "Start afresh", Command("reset"), title="Go back to the examples. Undo reverses it."
        ),
        cls="history",
        role="group",
        aria_label="Your work",
    )


def missing_run() -> Markup:
    """It stands in for a run that the server has yet to rebuild."""
    again = controls.button("Rebuild it", Job("restore"), data_hide=[JOB / "name"])
    return card(
        tag("div", note("This run has to be rebuilt from its recipe."), again, cls="tools"),
        tag("p", cls="kept-text", dir="auto", data_text=PAGE / "missing_text"),
        controls.job_status("restore"),
        cls="missing",
        data_show=[PAGE / "missing"],
    )


def _examples(models: Sequence[str], methods: Entries) -> dict[str, Entries]:
    def running(rows: Sequence[Mapping[str, Any]], **settings: Any) -> Entries:
        return {
            row["title"]: [
                set_prompt(row["prompt"], row.get("chat", True)) | set_recipe(**settings),
                Job("generate"),
            ]
            for row in rows
        }

    groups = {"Prompts": running(presets.PROMPTS)}
    if presets.TRANSLATOR in models:
        title = f"Prompts for {short_name(presets.TRANSLATOR)}"
        groups[title] = running(presets.TRANSLATIONS, model=presets.TRANSLATOR)
    return groups | {"Methods, as recorded": methods}


def _prompt_bar(tabs: Sequence[Tab], examples: Mapping[str, Entries]) -> Markup:
    another = "Another seed"
    seed = tag(
        "div",
        tag("label", "Seed", controls.number(RECIPE / "seed", optional=True, placeholder="any")),
        controls.button(
            "⟳", Shuffle(RECIPE / "seed"), cls="icon", aria_label=another, title=another
        ),
        cls="seed",
    )
    # Stop takes the place of Generate, and the focus passes between them by their key.
    running = [JOB / "stoppable"]
    verbs = [
        tag("span", verb, data_show=[TAB, *(tab.name for tab in tabs if tab.verb == verb)])
        for verb in dict.fromkeys(tab.verb for tab in tabs)
    ]
    step = controls.button(
        "Step",
        Job("step"),
        title="Add one step: a token, or a round",
        data_show=[TAB, *(tab.name for tab in tabs if tab.can_step and "step" in tab.jobs)],
    )
    return join(
        controls.area(
            RECIPE / "prompt",
            cls="prompt",
            aria_label="Prompt",
            placeholder="Type a prompt. Enter generates; Shift+Enter starts a new line.",
            data_enter=[Job("generate")],
            data_key="prompt",
        ),
        controls.menu("Examples ▾", examples, cls="examples"),
        controls.toggle(PAGE / "options", "Options"),
        seed,
        step,
        controls.button(verbs, Job("generate"), cls="primary", data_hide=running, data_key="run"),
        controls.button(
            "Stop", Command("stop"), cls="primary stop", data_show=running, data_key="run"
        ),
    )


def _options() -> Markup:
    stop, system, length = (RECIPE / name for name in ("stop", "system", "max_tokens"))
    stops = controls.area(stop, "lines", placeholder=r"One a line; \n is a line break")
    own_prompt = controls.area(system, "optional-text", placeholder="The template's own")
    form = controls.segments(RECIPE / "chat", "Prompt form", {True: "Chat", False: "Raw text"})
    fields = [
        tag(
            "div",
            tag("span", "Prompt form"),
            form,
            slot("template", "help"),
            controls.checkbox(RECIPE / "heal", "Token healing", title=_HEALING),
            problem("chat", "heal"),
            cls="stack field",
        ),
        controls.field(system, "System prompt", own_prompt),
        controls.field(length, "Length, in tokens", controls.number(length)),
        controls.field(stop, "Stop strings", stops),
        *_template_fields(),
    ]
    unfolded = PAGE / "unfolded"
    return card(
        tag("div", fields, cls="option-fields"),
        tag(
            "div",
            conversation.adders(),
            controls.toggle(unfolded, "Show the prompt as the model reads it", cls="link"),
            cls="tools",
        ),
        slot("prompt-tokens", data_show=[unfolded]),
        cls="options",
        data_show=[PAGE / "options"],
        data_reveal=PAGE / "options",
    )


def _template_fields() -> list[Markup]:
    """What a chat template may read beside the messages."""
    thinking, tools, date = (RECIPE / name for name in ("thinking", "tools", "date"))
    switch = {False: "Off", True: "On", None: "The template's default"}
    listed = controls.area(tools, placeholder="A JSON list, as in OpenAI's requests", dir="ltr")
    day = controls.text(date, "optional-text", placeholder="today", cls="date")
    return [
        controls.field(thinking, "Thinking", controls.select(thinking, "Thinking", switch)),
        controls.field(tools, "Tools", listed),
        controls.field(date, "Date", day, "As YYYY-MM-DD, for a template that prints the date"),
    ]


def status(info: ModelInfo | None, run: StoredRun | None) -> Markup:
    if info is None:
        return join()
    parts = [info.device.upper(), info.path if "path" in info.path else f"{info.path} path"]
    made_here = run and not run.origin and run.trace.model.name == info.name
    if run and made_here and (rate := run.trace.tokens_per_second):
        parts.append(f"{rate:.0f} tok/s")
    detail = " ".join([f"Weights in {info.weights}, arithmetic in {info.dtype}.", *info.notes])
    return tag("span", " · ".join(parts), title=detail)


def template_note(engine: Engine, model: str) -> Markup:
    spec = engine.registry.loaded_spec(model)
    return join("No chat template: always raw." if spec and not spec.has_template else None)


def prompt_tokens(engine: Engine, recipe: Mapping[str, Any]) -> Markup:
    if (spec := engine.registry.loaded_spec(str(recipe.get("model")))) is None:
        return note("The tokenizer has not loaded yet.")
    fields = {name: recipe[name] for name in ("model", *PROMPT_FIELDS) if name in recipe}
    try:
        plan = engine.plan({**fields, "max_tokens": 1, "seed": 0})
    except (DecodingError, ValidationError) as error:
        return note(problems(error)[0].message)
    tokens = plan.prompt
    chips = [_chip(token, spec.vocabulary.piece(token)) for token in tokens[:_PROMPT_TOKENS_SHOWN]]
    form = "In the model's chat template" if plan.recipe.chat and spec.has_template else "Raw text"
    if spec.is_encoder_decoder:
        form = "The source, which the encoder reads"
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

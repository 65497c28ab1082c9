"""The bias of masking: the true conditional, plain masking and SMC, side by side."""

import math

from markupsafe import Markup

from engine import Engine, Recipe, complete, masking_bias
from engine.samplers import percent
from engine.strategies import SMC
from engine.studies import Bias
from engine.vocabulary import visible
from playground.features.base import stepwise
from playground.features.base.panel import RecordedStudy
from playground.features.constrain import studies
from playground.features.constrain.scene import (
    BIAS_PARTICLES,
    Compared,
    ConstrainScene,
    ConstrainState,
    fill_form,
)
from playground.runs.task import Task
from playground.ui import controls
from playground.ui.actions import Action, Job
from playground.ui.cards import bar, card, count, heading, note, stale_mark
from playground.ui.labels import fitted
from playground.ui.markup import Child, join, slot, tag
from playground.ui.state import set_prompt, set_recipe

_ROWS = 10  # texts on show; the others are added up
_PARTICLES = {number: count(number, "particle") for number in (4, 16, 64, 256)}
# Most answers begin "The capital of France is", and from there the mask allows only "Rome".
EXAMPLE_PROMPT = "What is the capital of France?"
EXAMPLE_OPTIONS = ("The capital of France is Rome.", "Paris is the capital of France.", "Paris.")


def layout() -> Markup:
    example: list[Action] = [
        set_prompt(EXAMPLE_PROMPT) | set_recipe(chain=[], max_tokens=32),
        fill_form({"type": "choice", "options": EXAMPLE_OPTIONS}),
        ConstrainState.put(strategy=SMC(particles=64).model_dump(), bias_particles=64),
        Job("bias-example"),
    ]
    tools = [
        controls.button(
            "Load an example",
            *example,
            cls="link",
            title="Sets the prompt and the constraint, removes the samplers, and runs SMC",
        ),
        controls.select(ConstrainState.at("bias_particles"), "Particles to measure", _PARTICLES),
        controls.button("Measure the bias", Job("bias")),
    ]
    return card(
        heading("The bias of masking", tools),
        controls.job_status("bias", "bias-example"),
        slot("bias"),
    )


def _key(scene: ConstrainScene) -> str:
    """The study leaves out these settings, so a change to them does not make it stale."""
    rule = scene.ui.form.constraint() | {"jump_forward": False}
    key = scene.study_key(chain=(), stop=(), max_tokens=1, strategy=SMC(), constraint=rule)
    return f"{key} {scene.ui.bias_particles}"


def measure(task: Task, scene: ConstrainScene) -> None:
    recipe = scene.page_recipe(chain=(), strategy=SMC())
    study = masking_bias(task.engine, recipe, scene.ui.bias_particles)
    found = task.study(
        recipe, "Enumerating the texts, and running SMC", study, scene.ui.bias_particles
    )
    task.show(scene.ui.put(bias=_compared(found, recipe, _key(scene))))


def _compared(found: Bias, recipe: Recipe, key: str) -> Compared:
    """The browser sends the state with every request, so it gets only the rows on show."""
    ranked = sorted(found.texts, key=lambda row: -max(row.true, row.masking, row.smc))
    shown, others = sorted(ranked[:_ROWS], key=lambda row: -row.true), ranked[_ROWS:]
    return Compared(
        key=key,
        question=fitted(" ".join(recipe.question.split()), 60),
        result=found.model_copy(update={"texts": tuple(shown)}),
        others=len(others),
        others_hold=[
            math.fsum(getattr(row, name) for row in others) for name in ("true", "masking", "smc")
        ],
    )


def _record(engine: Engine, recipe: Recipe) -> Compared:
    study = masking_bias(engine, recipe.replace(chain=(), strategy=SMC()), BIAS_PARTICLES)
    return _compared(complete(study), recipe, key="")


RECORDED = RecordedStudy(
    _record, lambda scene, found: ConstrainState.put(bias={**found, "key": _key(scene)})
)


def run_example(task: Task, scene: ConstrainScene) -> None:
    studies.then_unconstrained(stepwise.generate)(task, scene)
    measure(task, scene)


def _breakable(label: str) -> Markup:
    """A line may break after each `·` that stands for a space, and so not within a word."""
    return Markup("·<wbr>").join(label.split("·"))


def distributions(scene: ConstrainScene) -> Markup:
    if (compared := scene.ui.bias) is None:
        return note(
            "Masking decides one token at a time, so it can favour a text that the model finds "
            "unlikely. For a constraint with few texts, such as a choice, this sets the model's "
            "true conditional p(text | valid) beside plain masking and SMC."
        )
    found = compared.result
    rows = [
        _row(
            tag("bdi", _breakable(visible(row.text.encode())) or "(empty)"),
            row.true,
            row.masking,
            row.smc,
            row.smc_error,
        )
        for row in found.texts
    ]
    if compared.others:
        rows.append(_row(count(compared.others, "other text"), *compared.others_hold))
    titles = [
        _title("Text", ""),
        _title("True conditional", "by enumeration"),
        _title("Plain masking", "by enumeration"),
        _title("SMC", f"measured: {found.runs} runs, {count(found.particles, 'particle')}"),
    ]
    distances = [
        tag("th", "Total variation distance from the true conditional", scope="row"),
        [tag("td", tag("b", f"{each:.3f}")) for each in _distances(found)],
    ]
    table = tag(
        "table",
        tag("thead", tag("tr", titles)),
        tag("tbody", rows),
        tag("tfoot", tag("tr", distances)),
        cls="bias-table",
    )
    return join(
        stale_mark(compared.key != _key(scene), "Measure the bias again."),
        table,
        map(note, _remarks(compared)),
    )


def _distances(found: Bias) -> tuple[float, float, float]:
    return 0.0, found.masking_distance, found.smc_distance


def _title(name: str, how: str) -> Markup:
    return tag("th", tag("b", name), tag("span", how), scope="col")


def _row(text: Child, true: float, masking: float, smc: float, error: float = 0.0) -> Markup:
    spread = f" ±{error * 100:.1f}" if error >= 0.0005 else ""
    cells = [(true, "rest", ""), (masking, "masked", ""), (smc, "verify", spread)]
    return tag(
        "tr",
        tag("th", text, scope="row"),
        [
            tag("td", bar(share, cls), tag("span", percent(min(1.0, share)), more))
            for share, cls, more in cells
        ],
    )


def _at_most(share: float) -> str:
    """Rounded up, so that it is still a bound."""
    return f"at most {math.ceil(min(1.0, share) * 10_000) / 100:g}%"


def _remarks(compared: Compared) -> list[str]:
    found = compared.result
    estimate = 0.0 if found.smc_log_valid is None else math.exp(found.smc_log_valid)
    explored = f"The enumeration read {count(found.nodes, 'token sequence')}"
    if found.unexplored or found.unexplored_masking:
        explored += (
            f". The sequences that it skipped hold {_at_most(found.unexplored)} of the first "
            f"column's probability, and {_at_most(found.unexplored_masking)} of the second's."
        )
    else:
        explored += ", which is all of them."
    return [
        f"For “{compared.question}”, with no samplers. With no mask, the model writes a valid text "
        f"with probability {percent(min(1.0, math.exp(found.log_valid)))}; SMC estimates "
        f"{percent(min(1.0, estimate))}.",
        "A text's probability adds up every way to spell it in tokens and then end. "
        f"{explored} SMC's figures are the final weights, averaged over its runs from seed "
        f"{found.seed}. After ± is the standard error, which shows how uncertain each average is.",
    ]

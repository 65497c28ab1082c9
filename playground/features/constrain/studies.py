"""Whether the constraint was needed: the same seed without it, and other ways of asking."""

from markupsafe import Markup

from engine import reliability
from engine.studies import unconstrained
from playground.features.base.feature import Work
from playground.features.constrain.masking import sign
from playground.features.constrain.scene import ConstrainScene, Tried, Unconstrained, key_of
from playground.runs.run import StoredRun
from playground.runs.task import Task
from playground.ui import controls
from playground.ui.actions import Job
from playground.ui.cards import bar, card, heading, note, stale_mark
from playground.ui.markup import join, slot, tag


def layout() -> Markup:
    return tag(
        "div",
        card(slot("free-head"), slot("free", "free", tabindex=0, dir="auto")),
        card(
            heading("Is asking enough?", controls.button("Try several seeds", Job("try"))),
            controls.job_status("try"),
            slot("tried"),
        ),
        cls="pair",
    )


def _beside_the_run(scene: ConstrainScene) -> Unconstrained | None:
    free = scene.ui.free
    return free if free and free.key == key_of(scene.run.trace.recipe) else None


def free_heading(scene: ConstrainScene) -> Markup:
    free = _beside_the_run(scene)
    return heading("The same seed, unconstrained", tag("b", sign(free.validity)) if free else None)


def free_answer(scene: ConstrainScene) -> Markup:
    if (free := _beside_the_run(scene)) is None:
        return note("Generate writes it after the constrained answer.")
    stale = scene.outdated or scene.rule_is_edited or not scene.is_current
    detail = free.validity.detail
    return join(
        stale_mark(stale, "Generate writes it again."),
        tag("p", free.text, cls="answer-text"),
        note(f"{detail[:1].upper()}{detail[1:]}."),
    )


def attempts(scene: ConstrainScene) -> Markup:
    if (tried := scene.ui.tried) is None:
        return note(
            "Counts the valid answers from asking in the prompt, from one retry, from JSON mode "
            "and from the constraint."
        )
    rows = []
    for way, answers in tried.result.ways.items():
        good = sum(each.valid for each in answers)
        meter = tag(
            "summary",
            tag("span", way),
            bar(good / max(1, len(answers)), "drafted"),
            tag("span", f"{good} of {len(answers)} valid"),
            cls="meter",
        )
        texts = [
            tag(
                "li",
                tag("b", "✓ ", cls="good")
                if each.valid
                else tag("b", f"✕ {each.detail} ", cls="bad"),
                tag("bdi", each.text[:300]),
            )
            for each in answers
        ]
        rows.append(tag("details", meter, tag("ul", texts), cls="way"))
    return join(
        stale_mark(tried.key != scene.study_key(), "Try the seeds again."),
        rows,
        note(f"{tried.about} Each prompt states the rule. Click a row for its answers."),
    )


def try_seeds(task: Task, scene: ConstrainScene) -> None:
    recipe = scene.page_recipe()
    found = task.study(recipe, "Trying several seeds", reliability(task.engine, recipe), key=())
    about = f"Measured for “{recipe.question[:60]}”, up to {recipe.max_tokens:,} tokens each."
    task.show(scene.ui.put(tried=Tried(key=scene.study_key(), about=about, result=found)))


def then_unconstrained(write: Work, always: bool = False) -> Work:
    """`write`, and then the same run with no constraint, unless that is known already."""

    def work(task: Task, scene: ConstrainScene) -> None:
        run, known = write(task, scene), scene.ui.free
        if not isinstance(run, StoredRun) or run.stepped or task.stopped:
            return
        recipe = run.trace.recipe
        if always or not known or known.key != key_of(recipe):
            message = "Writing it without the constraint"
            free = task.study(recipe, message, unconstrained(task.engine, recipe), key=())
            task.show(scene.ui.put(free=Unconstrained(key=key_of(recipe), **dict(free))))

    return work

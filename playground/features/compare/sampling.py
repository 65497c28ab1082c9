"""Many samples of one lane: where they part, a vote on their answers, and their whole texts."""

from markupsafe import Markup

from engine import samples
from engine.errors import look_up
from engine.studies import EXTRACTORS, Samples
from playground.features.base.panel import Panel
from playground.features.compare.figures import samples_drawing
from playground.features.compare.jobs import checked
from playground.features.compare.state import CompareScene, CompareState, Sampled, title
from playground.runs.task import Task
from playground.ui import controls, labels
from playground.ui.actions import Job, Reveal
from playground.ui.cards import bar, card, heading, note, stale_mark
from playground.ui.markup import figure, join, slot, tag

at = CompareState.at


def layout() -> Markup:
    return card(
        heading(
            "Many samples of the selected lane",
            controls.select(at("count"), "Samples", {n: f"{n} samples" for n in (4, 8, 16)}),
            controls.select(
                at("answer"), "The answer", {name: f"answer: {name}" for name in EXTRACTORS}
            ),
            controls.button("Draw samples", Job("samples"), Reveal("samples", after_job=True)),
        ),
        controls.job_status("samples"),
        slot("samples-stale"),
        figure("samples", "Where the samples part"),
        slot("vote"),
    )


def _key(scene: CompareScene) -> str:
    return labels.digest(scene.lane_keys([scene.ui.selected]))


def draw_samples(task: Task, scene: CompareScene) -> None:
    ui = scene.ui
    (recipe,) = checked(scene, [ui.selected])
    result = task.study(recipe, "Sampling", samples(task.engine, recipe, ui.count), ui.count)
    about = f"{ui.count} seeds of {title(recipe)}, for “{labels.fitted(recipe.question, 60)}”."
    caption = (*labels.caption(recipe), f"{ui.count} samples, each with another seed")
    task.show(ui.put(samples=Sampled(key=_key(scene), about=about, caption=caption, result=result)))


def _tree(scene: CompareScene) -> Markup | None:
    if (found := scene.ui.samples) is None:
        return None
    return samples_drawing(scene.width("samples"), found.result, found.caption)


def _stale(scene: CompareScene) -> Markup | None:
    found = scene.ui.samples
    return stale_mark(found is not None and found.key != _key(scene), "Draw them again.")


def _votes(scene: CompareScene) -> Markup:
    if (found := scene.ui.samples) is None:
        return note(
            "Draws the lane with several seeds, shows where the texts part, and takes a vote on "
            "their answers."
        )
    result, counted = found.result, found.result.vote(scene.ui.answer)
    total, cut_off = len(result.texts), len(result.cut_off)
    rows = [
        tag(
            "div",
            tag("bdi", answer[:40], cls="token"),
            bar(number / total, "verify"),
            tag("span", f"{number} of {total}"),
            cls="meter vote",
        )
        for answer, number in counted[:6]
    ]
    if cut_off == total:
        outcome = "No sample reached its end, so there is no vote."
    elif not counted:
        outcome = "No sample has such an answer."
    elif len(counted) > 1 and counted[0][1] == counted[1][1]:
        outcome = "The vote is tied."
    else:
        outcome = f"The vote goes to “{counted[0][0][:80]}”."
    remarks = [found.about]
    if cut_off:
        verbs = "was cut off, and does" if cut_off == 1 else "were cut off, and do"
        remarks.append(f"{cut_off} of {total} {verbs} not vote.")
        remarks.append("You can raise the length under Options.")
    if counted and (silent := total - cut_off - sum(number for _, number in counted)):
        remarks.append(f"{silent} gave no answer.")
    return join(tag("b", outcome), rows, note(" ".join(remarks)), _texts(result, scene.ui.answer))


def _texts(result: Samples, extractor: str) -> Markup:
    extract, items = look_up(EXTRACTORS, extractor, "extractor"), []
    for place, text in enumerate(result.texts):
        if place in result.cut_off:
            status = "cut off"
        elif answer := extract(text):
            status = f"answer: {labels.fitted(answer, 60)}"
        else:
            status = "no answer"
        items.append(tag("li", note(f"Sample {place + 1} · {status}"), tag("p", text, dir="auto")))
    return tag("details", tag("summary", "Read every sample"), tag("ul", items), cls="whole-texts")


PANELS = {
    "samples": Panel(_tree, key=lambda scene: (scene.ui.samples, scene.width("samples"))),
    "samples-stale": Panel(_stale),
    "vote": Panel(_votes),
}

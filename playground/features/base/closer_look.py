"""The card that shows the chosen probe."""

from markupsafe import Markup

from engine import DecodingError, Trace
from playground.features.base.panel import Panel
from playground.features.base.probe import Probe
from playground.features.base.step import StepScene, StepwiseState
from playground.ui import controls, strip
from playground.ui.actions import Job
from playground.ui.cards import card, heading, note
from playground.ui.markup import figure, slot, tag

_OPEN = StepwiseState.at("probe")


def layout() -> Markup:
    buttons = [
        controls.button(
            probe.title,
            StepwiseState.put(probe=name),
            data_pressed=[_OPEN, name],
            title=probe.about,
        )
        for name, probe in Probe.registry.items()
    ]
    close = controls.button(
        "✕",
        StepwiseState.put(probe=""),
        cls="icon",
        aria_label="Close the closer look",
        data_show=[_OPEN],
    )
    chooser = tag("div", buttons, cls="segments", role="group", aria_label="A closer look")
    return card(
        heading("A closer look at this token", chooser, close), picture(), cls="closer-look"
    )


def picture() -> Markup:
    return tag(
        "div",
        strip.near_walker(),
        figure("probe", "A closer look at this token", "follows tall"),
        slot("probe-words"),
        controls.job_status("take"),
        cls="probe",
        data_show=[_OPEN],
    )


def _traces(scene: StepScene) -> list[Trace] | None:
    """None while one of them has yet to be made. It raises `DecodingError` if the probe refuses."""
    found = [scene.host.store.get(side.id) for side in scene.probe_runs()]
    return [run.trace for run in found if run] if found and all(found) else None


def drawing(scene: StepScene) -> Markup | None:
    try:
        if not (scene.probe and (traces := _traces(scene))):
            return None
    except DecodingError:
        return None
    return scene.probe.drawing(scene.place, traces, scene.width("probe"))


def words(scene: StepScene) -> Markup | None:
    if scene.probe is None:
        return None
    if scene.run.trace.finish is None:
        return note("It is shown when the run ends.")
    try:
        traces = _traces(scene)
    except DecodingError as error:
        return note(str(error))
    if traces:
        return scene.probe.words(scene.place, traces)
    if not scene.can_fetch_logits:
        return note("It needs the model, which this server does not offer.")
    how = "Run it, with one GPU call" if scene.fetching_costs_quota else "Run it now"
    run = controls.button(how, Job("logits"), cls="link")
    return tag("div", note(f"{scene.probe.about} It needs the model. ", run), cls="awaited")


PANELS = {"probe": Panel(drawing, "step"), "probe-words": Panel(words, "step")}

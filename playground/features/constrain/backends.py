"""The same constraint under four libraries: their times, and where their masks differ."""

import threading

from cachetools import LRUCache
from markupsafe import Markup

from engine import compare_backends
from engine.constraints import Measurement, shared_form
from engine.samplers import percent
from engine.studies import BACKENDS_NEED, THIS_RUN, Disagreement
from playground.features.constrain.scene import Benchmarked, ConstrainScene
from playground.runs.run import StoredRun, new_id
from playground.runs.task import Task
from playground.ui import controls, labels, strip
from playground.ui.actions import Job
from playground.ui.cards import card, count, heading, note, table
from playground.ui.markup import Child, join, slot, tag

_POSITIONS_KEPT = 5_000  # about 8 kB each
# The browser keeps the times. The positions are too many to send with every request.
_POSITIONS: LRUCache[str, tuple[Disagreement, ...]] = LRUCache(
    _POSITIONS_KEPT, lambda positions: min(len(positions), _POSITIONS_KEPT)
)
_LOCK = threading.Lock()


def layout() -> Markup:
    return card(
        heading(
            "Would other libraries agree?", controls.button("Compare libraries", Job("backends"))
        ),
        controls.job_status("backends"),
        slot("backends", "scrolls"),
        strip.near_walker(),
        slot("disagreement", "scrolls"),
        cls="backends",
    )


def _key(run: StoredRun) -> str:
    """All that the masks and the model's probabilities depend on."""
    trace = run.trace
    recipe = trace.recipe.model_dump_json(include={"model", "constraint"})
    return labels.digest((recipe, trace.prompt_tokens, trace.tokens, len(run.choices)))


def compare(task: Task, scene: ConstrainScene) -> None:
    run = scene.run
    study = compare_backends(task.engine, run.trace, run.logits)
    found = task.study(
        run.trace.recipe, "Measuring each library at every token", study, run.derived(_key)
    )
    compared = Benchmarked(id=new_id(), key=run.derived(_key), backends=found.backends)
    with _LOCK:
        _POSITIONS[compared.id] = found.positions
    task.show(scene.ui.put(libraries=compared))


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.2g}'):g}\u00a0{unit}"


def _library(each: Measurement) -> list[Child]:
    about = join(
        tag("b", each.name),
        f" {each.version}",
        tag("p", each.settings, cls="help") if each.settings else None,
        tag("p", f"△ {each.problem}", cls="help bad") if each.problem else None,
    )
    times = each.compile_seconds, each.median_mask_seconds, each.slowest_mask_seconds
    return [about, *map(_duration, times)]


def times(scene: ConstrainScene) -> Markup:
    if shared_form(scene.rule) is None:
        return note(BACKENDS_NEED)
    if (compared := scene.ui.libraries) is None:
        return note(
            "Gives this run's constraint to outlines-core, llguidance, xgrammar and "
            "lm-format-enforcer, times them, and finds the tokens on which their masks disagree."
        )
    stale = "△ Stale: this was measured on another run. Compare measures the one on show."
    titles = ["library", "compile", "median mask", "slowest mask"]
    return join(
        tag("p", stale, cls="stale") if compared.key != scene.run.derived(_key) else None,
        table(titles, [_library(each) for each in compared.backends]),
        note(
            "Measured once on this server, with each library's defaults. The times leave out "
            "importing it and giving it the vocabulary."
        ),
    )


def disagreement(scene: ConstrainScene) -> Markup | None:
    compared = scene.ui.libraries
    if compared is None or compared.key != scene.run.derived(_key):
        return None
    with _LOCK:
        positions = _POSITIONS.get(compared.id)
    if positions is None:
        return note("The server no longer holds each token's masks. Compare finds them again.")
    here, names = positions[scene.cursor], [THIS_RUN, *(each.name for each in compared.backends)]

    def verdict(name: str, allowed_by: tuple[str, ...]) -> Child:
        if name not in here.allowed:
            return "–"
        sign, cls, meaning = (
            ("✓", "good", "allows") if name in allowed_by else ("✕", "bad", "masks")
        )
        return tag("span", sign, cls=cls, role="img", aria_label=f"{name} {meaning} it")

    counts = [f"{here.allowed[name]:,}" if name in here.allowed else "–" for name in names]
    rows: list[list[Child]] = [
        ["tokens allowed", "", *counts],
        ["mask time", "", *(_duration(here.seconds.get(name)) for name in names)],
    ]
    for each in here.tokens:
        written = tag("b", " ◀ written") if each.token == scene.choice.token else None
        label = join(tag("bdi", each.label, cls="token"), written)
        rows.append([label, percent(each.prob), *(verdict(n, each.allowed_by) for n in names)])
    return join(
        tag("p", _summary(scene.cursor, here)),
        table(["token", "probability", *names], rows),
        note("– means that a library gave no mask here.") if "–" in counts else None,
    )


def _summary(position: int, here: Disagreement) -> str:
    place = f"At token {position + 1:,}"
    if len(here.allowed) < 2:
        return f"{place} no library gave a mask."
    if not here.disputed:
        return f"{place} the masks agree."
    listed = " The likeliest are listed." if len(here.tokens) < here.disputed else ""
    return (
        f"{place} the masks disagree on {count(here.disputed, 'token')}, with "
        f"{percent(here.disputed_prob)} of the model's probability.{listed}"
    )

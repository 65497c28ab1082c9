"""Side runs: those that a panel needs beside the run on show.

The browser keeps nothing of them. Each is named by its recipe and by the run that it serves, so
the server can tell when one is missing, and has it made again.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from engine import Recipe
from playground.runs.recordings import Recording
from playground.runs.run import StoredRun
from playground.runs.store import RunStore
from playground.runs.task import Task
from playground.ui.labels import digest


@dataclass(frozen=True)
class SideRun:
    beside: str  # the id of the run on show
    recipe: Recipe
    keeps_logits: bool = False

    @property
    def id(self) -> str:
        return f"side-{digest((self.beside, self.recipe.model_dump_json()))}"


def make(task: Task, wanted: Sequence[SideRun], message: str) -> None:
    """Run `wanted` in shared passes, and store those that reach their end."""
    with ExitStack() as running:
        streams = []
        for side in wanted:
            logits = task.store.logits_of(side.id) if side.keeps_logits else None
            streams.append(running.enter_context(task.start(side.recipe, logits)))
        task.progress(message)
        for side, stream in zip(wanted, streams, strict=True):
            if (trace := task.without_paths(stream.finish())).finish != "cancelled":
                task.store.put(StoredRun(side.id, trace, task.store.logits_of(side.id)))


def pin_recorded(store: RunStore, beside: str, recording: Recording) -> None:
    trace = recording.load()[0]
    store.pin(StoredRun(SideRun(beside, trace.recipe).id, trace, {}, origin="recorded example"))

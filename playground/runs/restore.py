"""Making runs again from what the browser kept, after a restart or an eviction."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from engine import LIMITS, DecodingError
from engine.errors import quoted
from playground.runs.run import SavedRun, StoredRun
from playground.runs.task import Stopped, Task

_ID_LENGTH = 22  # of `new_id`; a shorter one could be guessed


def restore(task: Task, ids: Sequence[str]) -> None:
    """Put the runs `ids`, with their companions, back in the store under the same ids."""
    wanted = [task.saved[id] for id in ids if id in task.saved and len(id) >= _ID_LENGTH]
    if len(wanted) < len(ids) or len(ids) > LIMITS.lanes:
        raise DecodingError("This run is lost, and its recipe was not kept. Generate a new one.")
    companions = filter(None, (run.companion for run in wanted))
    wanted += [task.saved[id] for id in [*companions] if id in task.saved]
    if not (wanted := [run for run in wanted if task.store.get(run.id) is None]):
        return
    offered = task.engine.registry.offered
    for saved in wanted:
        if saved.tokens is not None and offered is not None and saved.recipe.model not in offered:
            raise DecodingError(
                f"This server does not offer {quoted(saved.recipe.model)}, so it cannot rebuild "
                "this run. If the run came from a trace, open that file again."
            )
    for saved, run in zip(wanted, _finished(task, wanted), strict=True):
        if saved.tokens is None:  # it came from a link, and the browser has yet to get its text
            task.show(runs=[run])
        else:
            same = tuple(run.trace.tokens) == saved.tokens
            task.store.put(run if same else _mended(task, saved, run))


def _finished(task: Task, orders: Sequence[SavedRun]) -> list[StoredRun]:
    last = deque(task.write(orders, "Rebuilding the run"), maxlen=1)
    if task.stopped or not last:  # a part of a run must not stand in for the whole
        raise Stopped
    return last[0]


def _mended(task: Task, saved: SavedRun, rerun: StoredRun) -> StoredRun:
    """For a recipe that gave other tokens this time, as it may on another machine."""
    recipe = saved.recipe
    if saved.tokens and saved.steps and recipe.strategy.resumable:
        # Saved without its costs, a sized tree takes other steps through the same text.
        if (missing := len(saved.tokens) - len(rerun.trace.tokens)) > 0:
            (rerun,) = _finished(task, [saved.model_copy(update={"steps": saved.steps + missing})])
        if tuple(rerun.trace.tokens[: len(saved.tokens)]) == saved.tokens:
            return rerun
    if saved.tokens and recipe.strategy.step_detail is None:
        forced = recipe.replace(prefix=saved.tokens, max_tokens=len(saved.tokens))
        (run,) = _finished(task, [saved.model_copy(update={"recipe": forced, "steps": None})])
        run = replace(run, stepped=True)
        warning = "The recipe gave other tokens when it was rebuilt, so your text was forced."
    else:
        run = rerun
        warning = f"This run came out differently when it was rebuilt. It read: {saved.text}"
    warnings = [*run.trace.warnings, warning]
    return replace(run, trace=run.trace.model_copy(update={"warnings": warnings}))

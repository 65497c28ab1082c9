"""A file or a link, as the actions that show it and the runs that the browser is to keep."""

from collections.abc import Sequence
from typing import Any

from engine import Choice, Trace
from engine.samplers import Table
from playground.features.base import registry
from playground.features.base.feature import shared_settings
from playground.features.base.scene import Host
from playground.runs.run import SavedRun, StoredRun, looks_stepped, marked_forced, new_id, seeded
from playground.sharing import exports
from playground.sharing.links import Link
from playground.ui.actions import Action


def _reply(actions: Sequence[Action], runs: Sequence[SavedRun] = ()) -> dict[str, Any]:
    return {
        "actions": [action.as_json() for action in actions],
        "kept": {run.id: run.model_dump(mode="json") for run in runs},
    }


def open_file(host: Host, packed: bytes) -> dict[str, Any]:
    """`packed` is the file, compressed with gzip."""
    runs = []
    for trace in exports.read_traces(exports.unpacked(packed)):
        id, forced, stepped = new_id(), marked_forced(trace), looks_stepped(trace.recipe)
        logits = host.store.logits_of(id)
        runs.append(
            StoredRun(id, _sharing_tables(trace), logits, forced, stepped, origin="opened file")
        )
    host.store.put_together(runs)
    saved = [run.saved() for run in runs]
    home, actions = registry.home_of([run.recipe for run in saved]), []
    # The tabs that keep branches get a run too, since it costs them nothing.
    for other in registry.features():
        fitting = [run for run in saved if other.can_show([run.recipe])]
        if fitting and other is not home and other.keeps_branches:
            actions += other.from_elsewhere(*other.show(fitting[:1]))
    return _reply([*actions, *home.open(host, saved)], saved)


def _sharing_tables(trace: Trace) -> Trace:
    """The steps of a search repeat many tables. In memory they are one object, as when it ran."""
    seen: dict[str, Table] = {}

    def shared(choice: Choice) -> Choice:
        table = seen.setdefault(choice.table.model_dump_json(), choice.table)
        return choice.model_copy(update={"table": table})

    steps = [s.model_copy(update={"choices": tuple(map(shared, s.choices))}) for s in trace.steps]
    return trace.model_copy(update={"steps": steps})


def open_link(host: Host, text: str) -> dict[str, Any]:
    """It runs nothing. The browser finds its runs missing, and has them made like any others."""
    link = Link.decoded(text)
    feature = registry.named(link.tab)
    if not link.recipes:
        ui = feature.state(**link.state)
        if not feature.portable(ui):
            return _reply(feature.switch_to())
        return _reply(feature.switch_to(ui.put(**dict(ui))))
    if not feature.can_show(link.recipes):
        feature = registry.home_of(link.recipes)
    orders = [
        feature.orders(
            SavedRun(
                recipe=seeded(recipe),
                steps=link.steps,
                forced=link.forced,
                stepped=link.stepped or looks_stepped(recipe),
            )
        )
        for recipe in link.recipes
    ]
    actions = feature.open(host, [each[0] for each in orders], link.names)
    if link.tried:
        tried = shared_settings(host, link.tried) | feature.adopt(link.tried)
        actions += feature.from_elsewhere(tried)
    looking = {name: value for name, value in link.state.items() if name in feature.state.looking}
    actions += feature.from_elsewhere(feature.state.put(**{**looking, "cursor": link.cursor}))
    return _reply(actions, [run for each in orders for run in each])

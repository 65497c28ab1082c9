"""The recorded examples of the methods, which the Examples menu opens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engine import Engine
from playground.features.base import registry
from playground.features.base.probe import Place, Probe
from playground.features.base.scene import Host
from playground.features.base.step import StepwiseState
from playground.runs import side_runs
from playground.runs.recordings import Recording
from playground.runs.store import RunStore
from playground.ui.actions import Action, Reveal


@dataclass(frozen=True)
class Example:
    title: str
    recording: Recording
    looking: Mapping[str, Any] = field(default_factory=dict)  # fields of its tab's state
    side_runs: int = 0  # how many the probe in `looking` takes

    def _side(self, number: int) -> Recording:
        return replace(self.recording, id=f"{self.recording.id}-side-{number + 1}")

    def record(self, engine: Engine) -> None:
        self.recording.record(engine)
        if self.side_runs:
            trace = self.recording.load()[0]
            place = Place(trace, trace.recipe, self.looking.get("cursor", 0))
            for number, recipe in enumerate(Probe.registry[self.looking["probe"]].recipes(place)):
                replace(self._side(number), recipe=recipe).record(engine)

    def pin(self, store: RunStore) -> None:
        store.add_recorded(self.recording)
        for number in range(self.side_runs):
            side_runs.pin_recorded(store, self.recording.id, self._side(number))

    def actions(self, host: Host) -> list[Action]:
        saved = self.recording.saved()
        home = registry.home_of([saved.recipe])
        closed: dict[str, Any] = {"probe": ""} if issubclass(home.state, StepwiseState) else {}
        looking = home.from_elsewhere(home.state.put(**closed | dict(self.looking)))
        reveal = [Reveal("probe-words")] if self.side_runs else []
        return [*home.open(host, [saved]), *looking, *reveal]


_EXAMPLES: list[Example] = []


def add(*added: Example) -> None:
    _EXAMPLES.extend(added)


def examples() -> Sequence[Example]:
    registry.features()  # their folders add them
    return _EXAMPLES

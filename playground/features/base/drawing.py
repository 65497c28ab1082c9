"""A scene's panels as JSON for the browser. One panel that fails leaves the others standing."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from engine import DecodingError, problems
from engine.errors import Problem
from playground.features.base.panel import Content, Panel
from playground.features.base.scene import Scene
from playground.runs.private import without_paths
from playground.runs.store import RunMissing
from playground.ui.charts import Chart
from playground.ui.distribution import Distribution
from playground.ui.labels import digest
from playground.ui.markup import to_json

T = TypeVar("T")


def explain(error: Exception, known: str = "") -> list[Problem]:
    """Bad input is the visitor's to mend; anything else is logged for the operator too.

    The server's paths go to the log only, but for those in `known`, the visitor's own request.
    """
    if isinstance(error, DecodingError | ValidationError):
        found = problems(error)
        shown = [each._replace(message=without_paths(each.message, known)) for each in found]
        if shown != found:
            logging.getLogger(__name__).warning("A visitor met this error: %s", error)
        return shown
    if isinstance(error, RunMissing):
        return [Problem("", "This run has yet to be rebuilt. Try again when it is back.")]
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return [Problem("", f"That failed with {type(error).__name__}. The server's log has more.")]


def encoded(content: Content) -> dict[str, str]:
    if isinstance(content, Distribution):
        return {"kind": "distribution", "text": content.model_dump_json()}
    if isinstance(content, Chart):
        return {"kind": "chart", "text": to_json(content)}
    return {"kind": "html", "text": str(content or "")}


@dataclass
class Drawing:
    """What has been drawn of a scene, and what went wrong."""

    scene: Scene
    panels: dict[str, dict[str, Any]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    missing: tuple[str, ...] = ()

    def attempt(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except RunMissing as error:
            self.missing = error.args
        except Exception as error:
            found = explain(error, f"{self.scene.typed} {self.scene.ui!r}")
            self.problems += [each for each in found if each not in self.problems]
        return None

    def draw(self, panels: Mapping[str, Panel], shown: Mapping[str, str]) -> None:
        """`shown` holds the digest of what the browser has in each slot; that is not sent again."""
        for name, panel in panels.items():
            drawn = self.attempt(lambda: self._drawn(panel, shown.get(name)))  # noqa: B023
            if drawn is None and panel.when == "rest" and not self.missing:
                drawn = {**encoded(None), "digest": "failed"}  # an old answer would mislead
            if drawn and drawn["digest"] != shown.get(name):
                self.panels[name] = {**drawn, "step": panel.when == "step"}

    def _drawn(self, panel: Panel, shown: str | None) -> dict[str, str]:
        key = digest(repr(panel.key(self.scene))) if panel.key else None
        if key and key == shown:
            return {"digest": key}
        drawn = encoded(panel.draw(self.scene))
        return {**drawn, "digest": key or digest(drawn["text"])}

    def add_facts(self) -> None:
        if facts := self.attempt(self.scene.facts):
            slow = {"change", *(["marked"] if facts.marked is None else [])}
            self.facts = facts.model_dump(mode="json", exclude=slow)

    def add_slow_facts(self) -> None:
        self.facts = self.attempt(self.scene.slow_facts) or {"change": None}

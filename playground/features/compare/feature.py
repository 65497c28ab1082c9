"""The Compare tab's layout, and its place among the other tabs."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from engine import Recipe
from playground.features.base.feature import Feature
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.pasted import PastedRequest
from playground.features.base.scene import Host
from playground.features.compare import editor, jobs, lanes, studies
from playground.features.compare.pasted import engine_lanes, own_lane
from playground.features.compare.state import CompareScene, CompareState, lane_of, parting
from playground.runs.recordings import Recording
from playground.runs.run import SavedRun
from playground.ui import controls, presets, strip
from playground.ui.actions import Action, Job
from playground.ui.cards import card, heading
from playground.ui.markup import figure, join, slot, tag

_EXAMPLES = {
    "greedy": presets.STORY.replace(chain=[], strategy={"type": "greedy"}),
    "beam": presets.STORY.replace(chain=[], strategy={"type": "beam"}),
    "nucleus": presets.STORY,
    "min-p": presets.STORY.replace(
        chain=[{"type": "temperature", "value": 1.5}, {"type": "min_p", "p": 0.1}]
    ),
}
_TEXTS = slot("lanes", "lanes")
_DISTRIBUTIONS = figure("distributions", "Each lane's distribution at this token")


class Compare(Feature):
    name = "compare"
    title = "Compare"
    order = 2
    state = CompareState
    scene = CompareScene
    examples = tuple(
        Recording(presets.FOLDER, f"compare-{id}", recipe) for id, recipe in _EXAMPLES.items()
    )
    jobs = {  # noqa: RUF012
        "generate": jobs.generate,
        "step": jobs.step,
        **studies.JOBS,
    }
    uploads = studies.UPLOADS
    panels = {  # noqa: RUF012
        "lane-list": Panel(editor.lane_list),
        "lane": Panel(editor.lane_controls),
        "lanes": Panel(lanes.texts, key=lanes.editions),
        "figures": Panel(lanes.figures, key=lanes.editions),
        "ending": Panel(lambda scene: strip.badge(scene.run)),
        "change": Panel(lanes.change),
        "remarks": Panel(lanes.remarks),
        "place": Panel(lanes.place, "step"),
        "distributions": Panel(lanes.distributions, "step"),
        "distributions-caption": Panel(lanes.distributions_caption, "step"),
        "lane-reasons": Panel(lanes.reasons, "step"),
        **studies.PANELS,
    }

    def opening(self, host: Host) -> CompareState:
        return CompareState(
            lanes=[lane_of(each.recipe.model_dump(mode="json")) for each in self.examples],
            runs=[each.id for each in self.examples],
            cursor=parting([each.load()[0].tokens for each in self.examples]) or 0,
            lane=2,
        )

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return bool(recipes)

    def show(self, runs: Sequence[SavedRun], names: Sequence[str] = ()) -> list[Action]:
        shared, named = runs[0].recipe.seed, dict(enumerate(names))
        given = [
            lane_of(
                recipe.model_dump(mode="json"),
                named.get(number, ""),
                None if recipe.seed == shared else recipe.seed,
            )
            for number, recipe in enumerate(run.recipe for run in runs)
        ]
        ids = [run.id for run in runs]
        return [CompareState.put(lanes=given, runs=ids, names=names, cursor=0, lane=0)]

    def offer(self, recipe: Mapping[str, Any]) -> Markup | None:
        try:
            add = self.switch_to(editor.added(lane_of(recipe)))
        except ValueError:
            return None
        return controls.button(f"Add these settings to {self.title}", *add, cls="link")

    def offer_pasted(self, pasted: PastedRequest) -> Markup:
        add = self.switch_to(pasted.taken, editor.added(own_lane(pasted.imported)))
        buttons = [controls.button(f"Add to {self.title} as a lane", *add)]
        if len(each := engine_lanes(pasted.imported)) > 1:
            every = self.switch_to(pasted.taken | CompareState.put(lane=0, lanes=each))
            label = f"{self.title} under each engine's order"
            buttons.append(controls.button(label, *every, Job("generate")))
        return join(buttons)

    def layout(self, host: Host) -> Markup:
        main = [
            _TEXTS,
            card(
                strip.steps(),
                controls.job_status("rerun"),
                slot("remarks"),
                _DISTRIBUTIONS,
                slot("distributions-caption", "caption"),
                slot("lane-reasons"),
            ),
            card(heading("The lanes in figures"), slot("figures", "scrolls")),
            studies.layout(),
        ]
        return join(tag("div", editor.layout(), cls="side"), tag("div", main, cls="main"))

    def picture(self, live: bool) -> Markup:
        steps = tag("div", strip.walker(), cls="steps")
        caption = slot("distributions-caption", "caption")
        return card(_TEXTS, steps, _DISTRIBUTIONS, caption, slot("lane-reasons"), cls="main")

    def exhibits(self) -> Exhibits:
        return Exhibits(texts={"lanes": _TEXTS}, figures={"distributions": _DISTRIBUTIONS})

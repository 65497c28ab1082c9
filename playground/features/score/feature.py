"""The Score tab's layout, and its place among the other tabs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from engine import Recipe, Trace, scoring
from engine.extend import Strategy
from engine.watermarks import Watermark
from playground.features.base import registry, step_panels, stepwise
from playground.features.base.feature import Feature
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.pasted import PastedRequest
from playground.features.base.scene import Host
from playground.features.score import jobs, panels, watermark
from playground.features.score.scene import ScoreScene, ScoreState
from playground.runs.recordings import Recording
from playground.runs.run import SavedRun
from playground.ui import chain, controls, labels, presets, strategy, strip
from playground.ui.actions import Action, Job, Set
from playground.ui.cards import card, heading
from playground.ui.markup import figure, join, problem, slot, tag
from playground.ui.state import applied, set_recipe

at = ScoreState.at
_EXAMPLE = scoring(
    "In the sleepy town of Ravenswood, a lone lighthouse stood as a beacon of hope and marmalade, "
    "its beam a testament to the resilience of the human spirit.",
    presets.STORY,
)
_COLUMNS = "The distribution after each sampler, at the selected token"
_TEXTS, _VERDICTS = slot("texts", "texts"), slot("verdicts", "follows", aria_live="polite")


def _editions(scene: ScoreScene) -> object:
    return [run.edition for run in scene.runs], scene.ui.colour


def _judged_by(scene: ScoreScene) -> Markup:
    ui = scene.ui
    kinds = list(dict.fromkeys([*strategy.plain(), str(ui.strategy.get("type"))]))
    known = [kind for kind in kinds if kind in Strategy.registry]
    return join(
        strategy.editor(at("strategy"), ui.strategy, known, scene.host.models),
        strategy.constraint_picker(at("constraint"), ui.constraint),
        _rule(ui.constraint) if ui.constraint else None,
    )


def _rule(constraint: Mapping[str, Any]) -> Markup:
    fields = {name: value for name, value in constraint.items() if name != "type"}
    shown = json.dumps(fields, indent=1, ensure_ascii=False)
    return join(
        controls.checkbox(at("constrained"), "Judge by this constraint"),
        tag("pre", shown, cls="copy judged-rule", tabindex=0) if fields else None,
    )


def _generate_instead(scene: ScoreScene) -> Markup | None:
    try:
        recipe = scene.request()
    except ValueError:
        return None
    home = registry.home_of([recipe])
    actions = *home.switch_to(home.adopt(recipe)), Job("generate")
    return controls.button(f"Generate with these settings in {home.title}", *actions, cls="link")


class ScoreTab(Feature):
    name = "score"
    title = "Score"
    order = 6
    specificity = 3
    verb = "Score"
    can_step = False
    state = ScoreState
    scene = ScoreScene
    examples = (Recording(presets.FOLDER, name, _EXAMPLE, position=19),)
    jobs = {"generate": jobs.score, "logits": jobs.fetch_logits}  # noqa: RUF012
    panels = {  # noqa: RUF012
        **{name: stepwise.PANELS[name] for name in ("chain", "stages", "stages-note")},
        "why": Panel(step_panels.why_not_answer, key=ScoreScene.step_key),
        "judged-by": Panel(_judged_by, key=lambda scene: (scene.ui.strategy, scene.ui.constraint)),
        "offers": Panel(_generate_instead, "rest"),
        "stale": Panel(panels.stale),
        "verdicts": Panel(panels.verdicts, "rest"),
        "texts": Panel(panels.texts, key=_editions),
        "ending": Panel(lambda scene: strip.badge(scene.run)),
        "remarks": Panel(panels.remarks),
        "place": Panel(panels.place, "step"),
        "selected-token": Panel(panels.selected_token, "step"),
        "least-likely": Panel(panels.least_likely, key=_editions),
        **watermark.PANELS,
    }

    def opening(self, host: Host) -> ScoreState:
        example = self.examples[0]
        start = ScoreState(run=example.id)
        ui = applied(start, self.show([example.saved()]))
        return ui.model_copy(update={"cursor": example.position})

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        texts = {recipe.strategy.given_text for recipe in recipes}
        return len(recipes) <= 2 and len(texts) == 1 and None not in texts

    def show(self, runs: Sequence[SavedRun], names: Sequence[str] = ()) -> list[Action]:
        first, other = runs[0], runs[1] if len(runs) > 1 else None
        shown = ScoreState.put(
            run=first.id,
            other_run=other and other.id,
            other_model=other and other.recipe.model,
            cursor=0,
        )
        return [shown | self.adopt(first.recipe)]

    def adopt(self, recipe: Recipe) -> Set:
        fields = recipe.model_dump(mode="json")
        changes = set_recipe(chain=fields["chain"]) | ScoreState.put(
            constraint=fields["constraint"], constrained=True, strategy=fields["strategy"]
        )
        if (given := recipe.strategy.given_text) is None:
            return changes
        return changes | ScoreState.put(
            strategy=fields["strategy"]["under"],
            text=given if isinstance(given, str) else ", ".join(map(str, given)),
            as_ids=not isinstance(given, str),
            with_prompt=recipe.has_prompt,
        )

    def offer(self, recipe: Mapping[str, Any]) -> Markup | None:
        try:
            settings = {key: recipe.get(key) for key in ("chain", "strategy", "constraint")}
            taken = self.adopt(Recipe.model_validate({"prompt": "-", **settings}))
        except ValueError:
            return None
        return controls.button(
            "Score a text with these settings", *self.switch_to(taken), cls="link"
        )

    def offer_text(self, trace: Trace) -> Markup | None:
        is_marked = any(isinstance(each, Watermark) and each.enabled for each in trace.recipe.chain)
        if not (is_marked and trace.finish and trace.text):
            return None
        actions = self.switch_to(watermark.taking(trace.recipe, trace.text))
        return controls.button("Detect the watermark", *actions, cls="link")

    def offer_pasted(self, pasted: PastedRequest) -> Markup | None:
        if not pasted.answer:
            return None
        text = ScoreState.put(text=pasted.answer, as_ids=False, with_prompt=True)
        actions = self.switch_to(pasted.taken | self.adopt(pasted.recipe) | text)
        return controls.button("Score its answer", *actions, Job("generate"), cls="lead")

    def layout(self, host: Host) -> Markup:
        judged_by = card(tag("h2", "Then"), slot("judged-by", "fields"), cls="fields")
        side = [chain.layout(), judged_by, problem("constraint"), slot("offers")]
        colour = controls.segments(
            at("colour"), "Colour by", {"surprise": "Surprise", "rank": "Rank"}
        )
        marked = tag("span", tag("span", "impossible", cls="tok impossible"), cls="legend")
        key = tag("div", marked, tag("span", "Colour by", cls="legend"), colour, cls="change")
        steps = [strip.walker(), slot("ending", "ending"), key]
        selected = slot("selected-token", "selected-token follows")
        main = [
            self._editor(host),
            watermark.layout(),
            card(
                slot("stale"),
                _VERDICTS,
                _TEXTS,
                tag("div", steps, cls="steps"),
                slot("remarks"),
                cls="first-on-a-phone",
            ),
            stepwise.columns_card("What each sampler did", _COLUMNS, above=selected),
            card(heading("The least likely tokens"), slot("least-likely", "least-likely scrolls")),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def _editor(self, host: Host) -> Markup:
        names = labels.model_names(host.models)
        others: dict[str | None, str] = {None: "One model"}
        others |= {model: f"Beside {name}" for model, name in names.items()}
        text = controls.area(
            at("text"),
            cls="to-score",
            aria_label="Text to score",
            placeholder="Paste an answer, or any other text",
        )
        tools = [
            controls.checkbox(at("with_prompt"), "It answers the prompt above"),
            controls.segments(at("as_ids"), "It is given as", {False: "Text", True: "Token ids"}),
            controls.select(at("other_model"), "A second model", others),
            controls.button("Score this text", Job("rerun")),
            slot("watermark-offer"),
        ]
        return card(
            text,
            tag("div", tools, cls="tools"),
            problem("strategy.text"),
            controls.job_status("rerun"),
            cls="fields first-on-a-phone",
        )

    def picture(self, live: bool) -> Markup:
        main = [
            _VERDICTS,
            _TEXTS,
            tag("div", strip.walker(), cls="steps"),
            slot("selected-token", "selected-token"),
            figure("stages", _COLUMNS),
        ]
        return join(slot("chain", "chain side") if live else None, card(main, cls="main"))

    def exhibits(self) -> Exhibits:
        return Exhibits(
            texts={"texts": _TEXTS},
            above={"verdicts": _VERDICTS},
            figures={"stages": figure("stages", _COLUMNS)},
        )

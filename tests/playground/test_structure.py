"""The rules that keep a feature in its own folder, and its state and actions typed."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from pydantic import ValidationError

import playground
from engine.assets import ASSETS
from engine.extend import Detail, Strategy
from playground.extend import bar, detail_panel, table, tag
from playground.features.base import details, registry
from playground.features.base.header_panels import HEADER_PANELS
from playground.features.compare.state import CompareState
from playground.ui import strategy
from playground.ui.actions import Action
from playground.ui.distribution import PREVIEWED
from playground.ui.state import RECIPE
from tests.playground.visitor import Elements, Visitor, text_of

PACKAGE = Path(playground.__file__).parent
FEATURES = registry.features()
each_feature = pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.name)


def test_no_shared_code_names_a_tab_or_a_strategy():
    names = {name for each in FEATURES for name in (each.name, each.title)} | {*Strategy.registry}
    folders = [PACKAGE / "features" / name for name in (*(f.name for f in FEATURES), "methods")]
    found = []
    for file in PACKAGE.rglob("*.py"):
        if not any(file.is_relative_to(folder) for folder in folders):
            nodes = ast.walk(ast.parse(file.read_text("utf-8")))
            found += [(file.name, n.value) for n in nodes if getattr(n, "value", 0) in [*names]]
    for file in [*ASSETS.glob("js/*.js"), *ASSETS.glob("css/*.css")]:
        quoted = re.findall(r'"(\w+)"', file.read_text("utf-8"))
        found += [(file.name, word) for word in quoted if word in names]
    assert found == []


@each_feature
def test_every_slot_has_a_panel_and_every_panel_a_slot(page, feature):
    def slots(html):
        return [each["data-panel"] for each in Elements(html).found if "data-panel" in each]

    assert sorted(slots(feature.layout(page.host))) == sorted(feature.panels)
    for live in (True, False):
        assert {*slots(feature.picture(live))} <= feature.panels.keys()
    assert not HEADER_PANELS.keys() & feature.panels.keys()
    assert {*feature.state.looking, *feature.state.aside} <= feature.state.model_fields.keys()


@each_feature
def test_every_path_and_job_on_the_page_exists(visit, page, feature):
    guest = visit(feature.name)
    panels = [each for each in guest.drawn().values() if isinstance(each, str)]
    elements = Elements(html := "".join([feature.layout(page.host), *panels])).found
    actions = [a for each in elements for a in json.loads(each.get("data-action", "[]"))]
    paths = [each["data-bind"] for each in elements if "data-bind" in each]
    paths += [path for each in actions for path in each.get("values", ())]
    paths += [each[key] for each in actions for key in ("path", "select") if key in each]
    assert len(paths) >= html.count(' data-bind="') + html.count("&#34;Set&#34;")
    for path in paths:
        guest.locate(path)
    jobs = {each["name"] for each in actions if each["do"] == "Job"}
    assert jobs <= {*feature.jobs, "rerun"}


def test_a_path_or_a_value_that_the_state_cannot_have_is_an_error():
    assert str(CompareState.at("lanes") / 2 / "chain" / 0 / "p") == "ui.lanes.2.chain.0.p"
    for wrong in (
        lambda: CompareState.at("lanse"),
        lambda: CompareState.at("lanes") / 0 / "nome",
        lambda: CompareState.at("lanes") / "first",
        lambda: RECIPE / "prompt" / "text",
        lambda: CompareState.put(cursur=1),
    ):
        with pytest.raises(LookupError, match="The state has no"):
            wrong()
    with pytest.raises(ValidationError):
        CompareState.put(count=5)


def test_the_browser_knows_the_same_actions_and_previewed_stages():
    declared = re.findall(r'do: "(\w+)"', (ASSETS / "js" / "types.d.ts").read_text("utf-8"))
    assert declared == [kind.__name__ for kind in get_args(Action)]
    script = (ASSETS / "js" / "preview.js").read_text("utf-8")
    assert tuple(re.findall(r"^  (\w+): \{$", script, re.M)) == PREVIEWED


def test_a_plugins_strategy_shows_with_its_own_panel(visit, own_registries, monkeypatch):
    monkeypatch.setattr(details, "_DRAWERS", {})

    class Margin(Detail):
        type: str = "margin"
        lead: float

    class Confident(Strategy):
        title, step_detail = "Confident", Margin
        type: str = "confident"

        def rounds(self, run):
            branch = yield from run.prefill(self.pick)
            while not branch.finish:
                lead = float(branch.outcome.probs.max())
                branch.append(self.pick(branch.outcome))
                yield run.step(branch, Margin(lead=lead))
                yield from run.forward(branch)

    guest = visit()
    guest.click("strategy", "Confident")
    assert (guest.ui["strategy"], guest.job("generate")) == (strategy.usual("confident"), [])
    guest.ui["cursor"] = 2
    lead = guest.trace.steps[2].detail.lead
    assert f"lead{lead}" in text_of(guest.panel("details"))

    detail_panel(Margin, "The lead")(lambda detail, _: table(["<i>"], [[f"{detail.lead:.3f}"]]))
    assert text_of(guest.panel("details")) == f"The lead<i>{lead:.3f}"
    detail_panel(Margin, "The lead")(lambda *_: table(["n"], [[0, 0.25], [np.float32(0.5), 12]]))
    assert text_of(guest.panel("details")) == "The leadn00.250.512"
    detail_panel(Margin, "The lead")(lambda detail, _: 1 / 0)
    assert "failed with ZeroDivisionError" in guest.drawn()["details"]


def test_a_plugins_drawing_keeps_its_small_numbers():
    assert tag("rect", x=0.04, width=0.96) == '<rect x="0.04" width="0.96"></rect>'
    assert ["width:0.0%" in bar(-3), "width:100.0%" in bar(2)] == [True, True]


def test_the_manuals_tab_works_with_no_other_edit(host, own_registries):
    manual = (PACKAGE.parent / "docs" / "extending.md").read_text("utf-8")
    exec(next(code for code in manual.split("```") if "class Backwards" in code)[6:], {})
    guest = Visitor(host(), "backwards")
    assert text_of(guest.drawn()["text"]) == "Press Generate."
    assert "no run to export" in guest.export("link")["problems"][0][1]
    guest.recipe.update(prompt="The cat", max_tokens=4)
    assert guest.job("generate") == []
    guest.page = host()  # a restart
    assert guest.job("restore") == []
    assert text_of(guest.drawn()["text"]) == guest.trace.text[::-1]


def test_a_notebook_or_a_plugin_imports_neither_gradio_nor_torch():
    code = "import sys, playground.extend; print({'gradio', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

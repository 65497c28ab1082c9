import json

import pytest
from pydantic import Field

from engine import LIMITS, Engine
from engine.extend import Stage
from playground.server.page import Page
from playground.ui.labels import fitted
from playground.ui.markup import tag
from playground.ui.settings import recipe_fields
from tests.playground.visitor import Visitor, content, labels


@pytest.fixture
def visitor(visit):
    return visit()


@pytest.mark.parametrize("kind", list(Stage.registry))
def test_every_stage_has_controls_and_valid_figures(visitor, kind):
    visitor.job("generate")
    visitor.recipe["chain"] = [Stage.registry[kind]().model_dump(mode="json")]
    visitor.ui.update(stage=0, cursor=3, why="#40", cut=True)
    for scale in ("probs", "logits"):
        visitor.ui["scale"] = scale
        panels = visitor.drawn()
    for field in visitor.recipe["chain"][0].keys() - {"type"}:
        assert f"recipe.chain.0.{field}" in panels["chain"]


def test_a_view_never_calls_the_model(visitor, monkeypatch):
    visitor.job("generate")
    model = visitor.page.engine.registry.model(visitor.recipe["model"])
    monkeypatch.setattr(model, "forward", None)
    visitor.recipe["chain"][0]["value"] = 2.5
    assert "Temperature 2.5" in labels(visitor.drawn()["stages"])
    assert visitor.page.basis(visitor.state)


def test_evicted_logits_are_rebuilt_and_the_record_serves_meanwhile(visitor):
    visitor.job("generate")
    visitor.ui["cursor"] = 4
    visitor.recipe["chain"][0]["value"] = 2.5
    live = visitor.panel("stages")
    visitor.runs[0].logits.clear()
    assert visitor.view()["facts"]["needs_logits"]
    assert "Temperature 0.8" in labels(visitor.panel("stages"))
    assert "as recorded" in visitor.panel("stages-note")
    assert visitor.page.basis(visitor.state) is None
    visitor.job("logits")
    again = visitor.panel("stages")
    assert (again["rows"], again["picked"]) == (live["rows"], live["picked"])
    assert again["columns"][-1]["probs"] == pytest.approx(live["columns"][-1]["probs"], abs=1e-5)


def test_stored_logits_stay_within_their_budget(tiny_model, monkeypatch):
    engine = Engine("cpu", models=[tiny_model])
    monkeypatch.setattr(LIMITS, "logit_bytes", 4 * engine.spec(tiny_model).width * 3)
    guest = Visitor(Page(engine, [tiny_model]))
    guest.recipe.update(prompt="The cat", max_tokens=8)
    guest.job("generate")
    assert sorted(guest.runs[0].logits) == [5, 6, 7]
    guest.ui["cursor"] = 1
    assert guest.view()["facts"]["needs_logits"]
    guest.job("logits")
    assert not guest.view()["facts"]["needs_logits"]


def test_a_dead_end_is_drawn_and_names_its_stages(visitor):
    visitor.recipe["chain"] = [{"type": "top_k", "k": 1}]
    visitor.job("generate")
    first = visitor.trace.tokens[0]
    visitor.recipe["chain"].append({"type": "logit_bias", "bias": [{"id": first, "shift": "-inf"}]})
    visitor.job("generate")
    panels = visitor.drawn()
    assert "dead end" in panels["strip"]
    assert "Logit bias left 0 of 1" in panels["remarks"]


def test_a_users_own_stage_gets_a_slider_and_a_column(visitor, own_registries):
    class Cap(Stage):
        """Caps every logit."""

        type: str = "cap"
        ceiling: float = Field(1.0, ge=0, le=5)

        def apply(self, logits, at):
            return logits.clip(max=self.ceiling)

    assert "Cap" in visitor.page.boot()["layout"]
    visitor.recipe["chain"] = [{"type": "cap"}]
    visitor.job("generate")
    panels = visitor.drawn()
    assert 'type="range" min="0" max="5"' in panels["chain"]
    assert "Cap 1" in labels(panels["stages"])


def test_a_stage_that_this_server_lacks_can_be_removed(visitor):
    visitor.recipe["chain"] = [{"type": "from_a_plugin"}]
    assert "Unknown type" in visitor.view()["problems"][0][1]
    assert "Remove from_a_plugin" in visitor.panel("chain")


@pytest.mark.parametrize(
    ("change", "field"),
    [({"model": "someone/else"}, "model"), ({"max_tokens": 0}, "max_tokens"), ({"x": 1}, "x")],
)
def test_a_refused_job_names_its_field_and_keeps_the_run(visitor, change, field):
    visitor.recipe.update(change)
    assert [named for named, _ in visitor.job("generate")] == [field]
    assert visitor.ui["run"] == "sample"


def test_closing_the_page_cancels_its_run(visitor):
    visitor.recipe.update(max_tokens=200, chain=[{"type": "min_tokens", "n": 200}])
    reports = visitor.start("generate", "a")
    next(reports)
    task = visitor.page.jobs.tasks["a"]
    reports.close()
    assert task.ended.wait(30)
    assert (task.stopped, visitor.page.jobs.tasks) == (True, {})


def test_strings_are_escaped():
    assert tag("p", "<b>", title='"><i>') == '<p title="&#34;&gt;&lt;i&gt;">&lt;b&gt;</p>'
    assert tag("text", fitted("<br>你好你好", 9)) == "<text>&lt;br&gt;你好…</text>"


def test_only_a_token_that_the_visitor_chose_counts_as_forced(visitor):
    visitor.job("generate")
    visitor.job("force", position=1, token=40)
    forked = visitor.ui["run"]
    visitor.recipe["chain"][0]["value"] = 30
    visitor.job("more")
    assert forked in [branch["run"] for branch in visitor.ui["branches"]]
    assert visitor.panel("strip").count("tok forced") == 1
    tokens, run = visitor.trace.tokens, visitor.page.engine.run
    hot = [run({**recipe_fields(visitor.recipe), "prefix": tokens[:at]}).tokens for at in range(6)]
    parting = next(at for at in range(6) if at != 1 and hot[at][at] != tokens[at])
    assert visitor.view(at_rest=True)["facts"]["change"] == parting
    visitor.job("force", position=9, token=40)
    assert visitor.view()["facts"]["count"] == 12


def test_with_no_seed_regenerating_writes_the_token_that_was_promised(visit):
    guest = visit(seed=None, max_tokens=12)
    guest.job("generate")
    seed = guest.trace.recipe.seed
    guest.recipe["chain"] = [{"type": "temperature", "enabled": True, "value": 30}]
    position, promised = guest.page.scene_of(guest.state).first_change
    guest.click("change", "Regenerate from there")
    assert (guest.trace.tokens[position], guest.trace.recipe.seed) == (promised, seed)


def test_a_repeated_run_adds_no_branch(visitor):
    for _ in range(3):
        visitor.job("generate")
    assert len(visitor.ui["branches"]) == 2


def test_a_run_can_be_walked_while_a_value_is_wrong(visitor):
    visitor.job("generate")
    visitor.recipe["chain"][1]["p"] = "abc"
    visitor.ui["cursor"] = 3
    assert visitor.view()["problems"] == [("chain.1.p", "Expected a number; got 'abc'.")]
    assert visitor.panel("place") == "Token 4 of 6"


@pytest.mark.parametrize("tab", ["sample", "compare", "beam", "constrain", "speculate"])
def test_a_step_that_is_drawn_ahead_is_the_step_as_it_is_drawn_on_arrival(visit, tab):
    guest = visit(tab)
    guest.job("generate")
    for cursor in (0, 3, 5):
        request = {**guest.state, "cursors": [cursor]}
        ahead = guest.page.steps(request)["steps"][str(cursor)]
        guest.ui["cursor"] = cursor
        there = guest.view()
        assert ahead["facts"] == there["facts"]
        assert ahead["panels"] == {name: p for name, p in there["panels"].items() if p["step"]}


def test_the_recorded_table_is_the_one_that_a_replay_gives(visitor):
    visitor.job("generate")
    visitor.ui["cursor"] = 2
    recorded = visitor.panel("stages")
    visitor.recipe["chain"].append({"type": "top_k", "enabled": False})  # it forces a replay
    assert visitor.panel("stages")["columns"] == recorded["columns"]


def test_a_panel_that_the_browser_holds_is_not_sent_again(visitor):
    first = visitor.view()["panels"]
    visitor.ui["cursor"] += 1
    again = visitor.view(shown={name: panel["digest"] for name, panel in first.items()})["panels"]
    assert {"place", "stages"} <= again.keys()
    assert not {"strip", "chain", "passes"} & again.keys()
    assert json.dumps(content(again["place"])) == '"Token 11 of 34"'

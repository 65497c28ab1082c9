import json

import plotly.graph_objects as go
import pytest
from pydantic import Field

from engine import LIMITS, Engine
from engine.extend import Stage
from playground.figures.canvas import fitted
from playground.markup import tag
from playground.page import Page
from tests.playground.visitor import Visitor


@pytest.fixture
def visitor(tiny_model):
    guest = Visitor(Page(Engine("cpu", models=[tiny_model]), [tiny_model]))
    guest.recipe.update(prompt="The cat", max_tokens=6)
    return guest


@pytest.mark.parametrize("kind", list(Stage.registry))
def test_every_stage_has_controls_and_valid_figures(visitor, kind):
    visitor.job("generate")
    visitor.recipe["chain"] = [Stage.registry[kind]().model_dump(mode="json")]
    visitor.ui.update(stage=0, cursor=3, why="#40", cut=True)
    for scale in ("probs", "logits"):
        visitor.ui["scale"] = scale
        for slow in (True, False):
            reply = visitor.view(slow=slow)
            assert reply["problems"] == []
            for panel in reply["panels"].values():
                if "figure" in panel:
                    go.Figure(json.loads(panel["figure"]))  # raises on what plotly does not know
    for field in visitor.recipe["chain"][0].keys() - {"type"}:
        assert f"recipe.chain.0.{field}" in reply["panels"]["chain"]["html"]


def test_a_view_never_calls_the_model(visitor, monkeypatch):
    visitor.job("generate")
    monkeypatch.setattr(
        visitor.page.engine.registry.model(visitor.recipe["model"]), "forward", None
    )
    visitor.recipe["chain"][0]["value"] = 2.5
    assert "Temperature 2.5" in visitor.view()["panels"]["stages"]["figure"]
    assert visitor.view(slow=True)["problems"] == []


def test_evicted_logits_are_rebuilt_and_the_record_serves_meanwhile(visitor):
    visitor.job("generate")
    visitor.ui["cursor"] = 4
    visitor.recipe["chain"][0]["value"] = 2.5
    live = visitor.view()["panels"]["stages"]
    visitor.page.runs.logits_of(visitor.ui["run"]).clear()
    reply = visitor.view()
    assert reply["rebuild"]
    assert "Temperature 0.8" in reply["panels"]["stages"]["figure"]
    assert "as recorded" in reply["panels"]["stages-note"]["html"]
    visitor.job("rebuild")
    texts = [
        json.loads(p["figure"])["data"][-1] for p in (live, visitor.view()["panels"]["stages"])
    ]
    assert texts[0] == texts[1]


def test_stored_logits_stay_within_their_budget(tiny_model, monkeypatch):
    engine = Engine("cpu", models=[tiny_model])
    monkeypatch.setattr(LIMITS, "logit_bytes", 4 * engine.spec(tiny_model).width * 3)
    guest = Visitor(Page(engine, [tiny_model]))
    guest.recipe.update(prompt="The cat", max_tokens=8)
    guest.job("generate")
    assert sorted(guest.page.runs.logits_of(guest.ui["run"])) == [5, 6, 7]
    guest.ui["cursor"] = 1
    guest.job("rebuild")
    assert not guest.view()["rebuild"]


def test_a_dead_end_is_drawn_and_names_its_stages(visitor):
    visitor.recipe["chain"] = [{"type": "top_k", "k": 1}]
    visitor.job("generate")
    first = visitor.page.runs.get(visitor.ui["run"]).trace.tokens[0]
    visitor.recipe["chain"].append({"type": "logit_bias", "bias": [{"id": first, "shift": "-inf"}]})
    visitor.job("generate")
    panels = visitor.view()["panels"]
    assert "dead end" in panels["strip"]["html"]
    assert "Logit bias left 0 of 1" in panels["remarks"]["html"]


def test_a_users_own_stage_gets_a_slider_and_a_column(visitor, monkeypatch):
    monkeypatch.setattr(Stage, "registry", dict(Stage.registry))

    class Cap(Stage):
        """Caps every logit."""

        type: str = "cap"
        ceiling: float = Field(1.0, ge=0, le=5)

        def apply(self, logits, at):
            return logits.clip(max=self.ceiling)

    assert "Cap" in visitor.page.layout()
    visitor.recipe["chain"] = [{"type": "cap"}]
    visitor.job("generate")
    panels = visitor.view()["panels"]
    assert 'type="range" min="0" max="5"' in panels["chain"]["html"]
    assert "Cap 1" in panels["stages"]["figure"]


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
    reports = visitor.page.job({**visitor.state, "id": "a", "name": "generate"})
    next(reports)
    task = visitor.page.jobs._tasks["a"]
    reports.close()
    assert task.stopped
    assert visitor.page.jobs._tasks == {}


def test_strings_are_escaped():
    assert tag("p", "<b>", title='"><i>') == '<p title="&#34;&gt;&lt;i&gt;">&lt;b&gt;</p>'
    assert fitted("<br>你好你好", 9) == "&lt;br&gt;你好…"


def test_only_a_token_that_the_visitor_chose_counts_as_forced(visitor):
    visitor.job("generate")
    visitor.job("force", position=1, token=40)
    forked = visitor.ui["run"]
    visitor.recipe["chain"][0]["value"] = 30
    visitor.job("more")
    assert forked in visitor.ui["branches"]
    assert visitor.view()["panels"]["strip"]["html"].count("tok forced") == 1
    tokens = visitor.page.runs.get(visitor.ui["run"]).trace.tokens
    hot = [
        visitor.page.engine.run({**visitor.recipe, "prefix": tokens[:at]}).tokens for at in range(6)
    ]
    parting = next(at for at in range(6) if at != 1 and hot[at][at] != tokens[at])
    assert visitor.view(slow=True)["facts"]["change"] == parting
    visitor.job("force", position=9, token=40)
    assert visitor.view()["facts"]["count"] == 12


def test_a_repeated_run_adds_no_branch(visitor):
    for _ in range(3):
        visitor.job("generate")
    assert len(visitor.ui["branches"]) == 2


def test_a_run_can_be_walked_while_a_value_is_wrong(visitor):
    visitor.job("generate")
    visitor.recipe["chain"][1]["p"] = "abc"
    visitor.ui["cursor"] = 3
    reply = visitor.view()
    assert reply["problems"] == [["chain.1.p", "Expected a number; got 'abc'."]]
    assert reply["panels"]["place"]["html"] == "Token 4 of 6"

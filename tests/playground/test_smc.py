import itertools
import json
import logging
import re

import pytest

import playground
from engine import complete, masking_bias
from engine.samplers import percent
from playground.features.constrain.lineages import generations
from tests.mutation import crashes, mutated_json
from tests.playground.test_notebook import data_of
from tests.playground.visitor import (
    Elements,
    Visitor,
    open_file,
    svg_of,
    text_of,
    with_file,
    with_link,
)

WIDE = "([a-z]+ [0-9]){2}"


@pytest.fixture
def visitor(visit):
    guest = visit("constrain", max_tokens=12, chain=[], seed=1)
    guest.ui["form"].update(type="regex", pattern=WIDE)
    guest.click("strategy", "SMC")
    return guest


def populations(visitor):
    return [step.detail for step in visitor.trace.steps if step.detail]


def tips(visitor):
    found = Elements(visitor.panel("particles")).found
    return [each["aria-label"] for each in found if "aria-label" in each]


def test_only_constrain_and_compare_offer_smc_and_nothing_offers_the_enumeration(visit):
    for tab, offers in (("sample", False), ("constrain", True), ("compare", True)):
        html = " ".join(each for each in visit(tab).drawn().values() if isinstance(each, str))
        assert ("strategy-smc" in html, "Enumeration" in html) == (offers, False)
    assert not visit("constrain").drawn()["particles"]


@pytest.mark.parametrize("particles", [1, 16, 256])
def test_every_step_is_drawn_with_no_box_over_another(visitor, particles):
    visitor.ui["strategy"]["particles"] = particles
    assert visitor.job("generate") == []
    for cursor in range(len(visitor.trace.choices)):
        visitor.ui["cursor"] = cursor
        panels, columns = visitor.drawn(), {}
        assert f"ESS is {populations(visitor)[cursor].ess:.1f} of" in panels["particles-summary"]
        drawing = svg_of(panels["particles"])
        assert drawing.find(".//text[@class='middle bold now']").text == f"Token {cursor + 1}"
        for box in drawing.findall(".//g[@data-key]"):
            x, y = map(float, re.findall(r"[\d.]+", box.get("style")))
            half = float(box.find("rect").get("height")) / 2
            columns.setdefault(x, []).append((y - half, y + half))
        for boxes in columns.values():
            assert all(upper[1] < lower[0] for upper, lower in itertools.pairwise(boxes))
            assert boxes[-1][1] < float(drawing.get("height"))
    assert "★" in panels["particles"]


def test_the_groups_hold_every_particle_and_the_chosen_lineage_spells_the_text(visitor):
    visitor.job("generate")
    steps = generations(visitor.runs[0])
    for step in steps:
        assert sum(group.count for group in step.groups) == 16
        assert step.population.resampled or all(group.copies != 0 for group in step.groups)
    chosen = [group.token for step in steps for group in step.groups if group.is_chosen]
    assert [token for token in chosen if token is not None] == visitor.trace.tokens
    visitor.ui["cursor"] = next(step.position for step in steps if step.population.resampled)
    assert any("Resampling left 0 copies" in tip for tip in tips(visitor))


def test_step_and_write_more_keep_every_particle(visitor, page):
    whole = [
        step.detail for step in page.engine.run(page.scene_of(visitor.state).page_recipe()).steps
    ]
    for count in (1, 2, 3):
        assert visitor.job("step") == []
        assert (populations(visitor), visitor.ui["cursor"]) == (whole[:count], count - 1)
    assert visitor.job("more") == []
    assert (populations(visitor), len(visitor.ui["branches"])) == (whole, 2)


def test_a_stopped_run_is_drawn_and_names_no_output(visitor, stop_after):
    stop_after(visitor, "generate", 4)
    visitor.ui["cursor"] = 99
    assert visitor.trace.finish == "cancelled"
    assert "★" not in visitor.panel("particles")
    assert "so far" in visitor.panel("particles-summary")


def test_a_forced_token_starts_new_particles_after_it(visitor):
    visitor.job("generate")
    visitor.ui.update(cursor=0, edit="cat")
    assert visitor.job("edit") == []
    assert "was forced" in visitor.panel("particles-summary")
    assert f"Token {len(visitor.trace.recipe.prefix) + 1}" in visitor.panel("particles")


def test_the_other_panels_claim_nothing_that_is_false_of_smc(visitor):
    visitor.recipe["chain"] = [{"type": "temperature", "value": 2}]
    visitor.job("generate")
    assert "Estimated probability" not in visitor.panel("particles-summary")
    written = visitor.runs[0].piece(visitor.trace.tokens[0]).label
    visitor.ui["why"] = "z" if written != "z" else "y"
    assert "The particle on show drew another" in visitor.panel("why")


def test_files_links_and_notebooks_show_the_particles(visitor, host):
    visitor.job("generate")
    drawn, trace = tips(visitor), visitor.trace
    from_file = with_file(host(), trace.model_dump_json().encode())
    from_link = with_link(host(), visitor.export("link")["link"])
    for guest in (from_file, from_link):
        guest.ui["cursor"] = visitor.ui["cursor"]
        assert (guest.tab, guest.ui["strategy"]["type"], tips(guest)) == ("constrain", "smc", drawn)
    steps = data_of(playground.show(trace))["steps"]
    assert all("ESS at each" in step["panels"]["particles"]["text"] for step in steps)


def test_a_damaged_trace_is_drawn_or_refused(visitor, page, caplog):
    visitor.ui["strategy"]["particles"] = 3
    visitor.job("generate")
    saved = visitor.trace.model_dump(mode="json")

    def use(details):
        steps = [
            step | {"detail": each} for step, each in zip(saved["steps"], details, strict=False)
        ]
        if "actions" in (reply := open_file(page, json.dumps(saved | {"steps": steps}).encode())):
            Visitor(page).take(reply).view()

    details = [step["detail"] for step in saved["steps"]]
    damaged = (each for each in mutated_json(details, 60) if isinstance(each, list))
    assert crashes(use, damaged) == []
    assert [each for each in caplog.records if each.levelno >= logging.ERROR] == []


def test_a_lane_in_compare_runs_and_steps(visit, visitor):
    guest = visit("compare", seed=1)
    rule = {"type": "regex", "pattern": WIDE}
    guest.ui["lanes"][0].update(strategy=visitor.ui["strategy"], constraint=rule)
    for job in ("step", "step", "generate"):
        assert guest.job(job) == []
        assert guest.drawn()
    assert [len(step.particles) for step in populations(guest)] == [16] * len(guest.trace.steps)


def test_the_table_shows_the_study_and_goes_stale(visitor, page):
    visitor.ui["form"]["pattern"] = "[a-l]"
    visitor.ui["bias_particles"] = 4
    assert visitor.job("bias") == []
    bias = complete(masking_bias(page.engine, page.scene_of(visitor.state).page_recipe(), 4))
    shown = text_of(visitor.panel("bias"))
    for words in (percent(bias.texts[0].true), f"{bias.masking_distance:.3f}", "2 other texts"):
        assert words in shown
    assert "measured: 16 runs, 4 particles" in shown
    changes = [
        (visitor.recipe, "prompt"),
        (visitor.ui["form"], "pattern"),
        (visitor.recipe, "seed"),
    ]
    for holder, key in (*changes, (visitor.ui, "bias_particles")):
        assert "Stale" not in visitor.panel("bias")
        was, holder[key] = holder[key], holder[key] * 2
        assert "Stale" in visitor.panel("bias")
        holder[key] = was


def test_the_study_can_be_stopped_and_refuses_an_endless_language(visitor, stop_after):
    assert "cannot all be compared" in visitor.job("bias")[0][1]
    visitor.ui["form"]["pattern"] = "the (cat|sea)"
    stop_after(visitor, "bias", 2)
    assert visitor.ui["bias"] is None

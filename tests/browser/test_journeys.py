"""The whole product, as a teacher, an engineer and a researcher use it."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from engine import Trace
from tests.browser import driver

CLIPBOARD = ["clipboard-read", "clipboard-write"]


def reach(screen, target, key="Enter"):
    """Press Tab until `target` has the focus, and then `key`."""
    for _ in range(200):
        if target.evaluate("own => own === document.activeElement"):
            screen.page.keyboard.press(key)
            return screen.settle()
        behind = target.evaluate("own => own.compareDocumentPosition(document.activeElement) & 4")
        screen.page.keyboard.press("Shift+Tab" if behind else "Tab")
    raise AssertionError("the keyboard cannot reach it")


def test_a_teacher_lectures_by_keyboard_and_shares_the_step(visit, site):
    screen = visit(site.url, 1280, 720, permissions=CLIPBOARD)
    screen.wait_for_model()
    screen.option("Length, in tokens", "8")
    keys = screen.page.keyboard
    reach(screen, screen.labelled("Prompt"), "Control+A")
    keys.type("The rain")
    reach(screen, screen.labelled("Prompt"))
    reach(screen, screen.labelled("Temperature value"), "End")
    expect(screen.panel("stages")).to_contain_text("Temperature 3")
    for tab, place in (("Beam", "Step 3 of 8"), ("Speculate", "Round 1 of")):
        reach(screen, screen.page.get_by_role("tab", name=tab))
        reach(screen, screen.button("Generate"))
        for key in ("Home", "ArrowRight", "ArrowRight"):
            keys.press(key)
        expect(screen.panel("place")).to_contain_text(place)
    expect(screen.panel("tree-says")).to_contain_text("This pass wrote")
    reach(screen, screen.button("Copy link"))
    expect(screen.button("Copied")).to_be_visible()
    student = visit(screen.page.evaluate("navigator.clipboard.readText()"), 390, 800)
    expect(student.labelled("Prompt")).to_have_value("The rain")
    for panel in ("place", "tree-says", "node", "strip"):
        expect(student.panel(panel)).to_have_text(screen.panel(panel).text_content())


def test_an_engineer_finds_what_removed_the_end_token_and_why_a_text_fails(screen):
    screen.tab("Compare")
    screen.press("Paste…")
    screen.labelled("Request or settings").fill("./llama-cli -m x.gguf --top-k 3 --temp 0.7 -p hi")
    screen.press("Use in Sample")
    screen.generate("The cat", 4)
    screen.press("the end token")
    expect(screen.panel("why")).to_contain_text("Top-k removed it")
    screen.tab("Constrain")
    schema = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
    screen.labelled("Schema").fill(f"```json\n{json.dumps(schema, indent=2)}\n```")
    screen.labelled("Text to check").fill('{"age": "36"}')
    expect(screen.panel("verdict")).to_contain_text("Rejected at character 9")
    screen.press("Generate")
    trace = Trace.model_validate_json(screen.export("Save the trace"))
    assert (trace.tokens, trace.recipe.constraint.type) == (screen.ids(), "json_schema")


@pytest.mark.slow
def test_a_researcher_plugs_in_a_sampler_and_sweeps_it_against_min_p(visit, tiny_model, tmp_path):
    manual = (driver.ROOT / "docs" / "samplers.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(.*?class PLess.*?)```", manual, re.S)
    assert len(code.splitlines()) < 20
    (tmp_path / "mine.py").write_text(code)
    with driver.app_process("--model", tiny_model, "--plugin", str(tmp_path / "mine.py")) as (
        url,
        _,
    ):
        screen = visit(url)
        screen.wait_for_model()
        for name in ("Temperature", "Top-p"):
            screen.press(f"Remove {name}")
        screen.add("P less")
        screen.generate("The cat", 5)
        expect(screen.panel("criterion-head")).to_contain_text("P less")
        screen.press("the end token")
        expect(screen.panel("why")).to_contain_text("P less removed it")
        for tab in ("Constrain", "Beam", "Speculate"):
            screen.tab(tab)
            if tab == "Speculate":
                screen.labelled("Drafter").select_option(label="Automatic")
            screen.press("Generate")
            assert (
                json.loads(screen.export("Save the trace"))["recipe"]["chain"][0]["type"]
                == "p_less"
            )
        screen.tab("Learn")
        screen.page.get_by_role("button", name="Blackboard").click()
        screen.add("P less")
        expect(screen.panel("board")).to_contain_text("P less 1")
        screen.tab("Sample")
        screen.press("Add these settings to Compare")
        for _ in range(3):
            screen.press("Remove lane 1")
        screen.press("Run the sweep")
        with screen.page.expect_download() as saved:
            screen.button("Download the CSV").click()
        rows = csv.DictReader(saved.value.path().open(encoding="utf-8-sig", newline=""))
        assert {row["setting"] for row in rows} == {"1 Temperature 1.5, Min-p 0.1", "2 P less 1"}
        screen.page.close()


def test_a_newcomer_predicts_sees_and_opens_the_same_state(screen):
    screen.page.get_by_role("button", name="Start with the lessons").click()
    screen.press("A probability for every token")
    screen.press("Next: Temperature")
    expect(screen.find(".picture")).to_have_attribute("inert", "")
    screen.press("One")
    expect(screen.panel("question")).to_contain_text("Right.")
    screen.type("Temperature value", 1.7)
    expect(screen.panel("stages")).to_contain_text("Temperature 1.7")
    drawn = screen.panel("stages").text_content()
    screen.press("Open in Sample")
    expect(screen.labelled("Prompt")).to_have_value(re.compile("cup of$"))
    assert re.findall(r"[\d,]+ kept", screen.panel("stages").text_content()) == re.findall(
        r"[\d,]+ kept", drawn
    )
    screen.tab("Learn")
    screen.page.get_by_role("button", name="Next: Top-k, top-p and min-p").click()
    expect(screen.panel("question").locator("h2")).to_be_focused()
    screen.press("On the first: it keeps wrong answers")
    expect(screen.panel("question")).to_contain_text("✓ On both")

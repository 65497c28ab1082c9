"""What must hold in every tab: text stays text, nothing overflows, and all of it is accessible."""

import ast
import csv
import io
import json
from xml.etree import ElementTree

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

TABS = ("Sample", "Compare", "Beam", "Constrain", "Speculate", "Score", "Learn")
ODD = "=1+1 😀 你好 مرحبا <script>alert(1)</script><img src=x onerror=alert(1)> ${7*7} {{7*7}}"


def test_odd_text_stays_text_in_every_view_and_export(screen):
    dialogs = []
    screen.page.on("dialog", lambda dialog: dialogs.append(dialog.dismiss()))
    screen.button("Options").click()
    screen.press("Show the prompt as the model reads it")
    screen.button("Options").click()
    for tab in TABS[:-2]:
        screen.tab(tab)
        screen.generate(ODD, 4)
        screen.labelled("Prompt").fill("Another")
        expect(screen.panel("remarks")).to_contain_text(ODD)
        assert ODD in json.dumps(json.loads(screen.export("Save the trace")), ensure_ascii=False)
    constants = ast.walk(ast.parse(screen.export("The recipe, as Python")))
    assert ODD in [node.value for node in constants if isinstance(node, ast.Constant)]

    screen.tab("Constrain")  # so that the model writes it too
    screen.labelled("Kind of constraint").select_option(index=1)
    screen.find('[aria-label="Options to choose from"]').fill(ODD)
    screen.generate(ODD, 120)
    expect(screen.panel("strip")).to_contain_text("<script>alert(1)</script><img")
    expect(screen.find(".read")).to_have_text(ODD)
    rows = list(csv.DictReader(io.StringIO(screen.export("The steps, as CSV"))))
    assert b"".join(bytes.fromhex(row["bytes"][2:]) for row in rows[:-1]).decode() == ODD
    assert not any(row["token"][0] in "=+-@" for row in rows)

    screen.tab("Score")
    screen.labelled("Text to score").fill(ODD)
    screen.press("Score")
    expect(screen.panel("texts")).to_contain_text("<script>alert(1)</script><img")
    screen.tab("Sample")
    screen.press("Reply")
    expect(screen.labelled("Turn 1")).to_have_value(ODD)

    screen.tab("Learn")
    screen.page.get_by_role("button", name="Blackboard").click()
    names = ["<script>", "<b>x</b>", "${7*7}", "{{7*7}}", "=1+1", "你好😀", "مرحبا", "$x$"]
    screen.labelled("A name and a probability on each line").fill(
        "\n".join(f"{n} 1" for n in names)
    )
    screen.settle()
    assert {*names} <= {*ElementTree.fromstring(screen.save_figure("board", "SVG")).itertext()}
    assert {*names} <= {*screen.panel("board").locator("text").all_text_contents()}
    assert (dialogs, screen.page.locator(".playground :is(script, img)").count()) == ([], 0)


@pytest.mark.parametrize(("width", "dark"), [(1440, False), (390, True)])
def test_every_tab_fits_and_axe_finds_nothing_serious(visit, site, width, dark):
    screen, found = visit(site.url, width), []
    screen.wait_for_model()
    if dark:
        screen.press("Light or dark")

    def check(name):
        screen.settle()
        assert screen.page.evaluate("document.documentElement.scrollWidth") <= width, name
        for fault in Axe().run(screen.page, ".playground").response["violations"]:
            if fault["impact"] in ("serious", "critical"):
                found.append(
                    (name, fault["id"], [node["html"][:150] for node in fault["nodes"][:3]])
                )

    screen.press("Paste…")
    screen.press("Try an example")
    screen.find(".export summary").click()
    screen.press("The settings, as a request…")
    screen.press("Reply")
    screen.press("Edit")
    screen.button("Options").click()
    screen.press("+ Add a prefill")
    for tab in TABS:
        screen.tab(tab)
        check(tab)
    screen.press("Just show me")
    check("a lesson")
    if screen.find(".lesson-menu").is_visible():
        screen.find(".lesson-menu summary").click()
        check("the menu of lessons")
    screen.page.get_by_role("button", name="Blackboard").click()
    check("the blackboard")
    screen.press("A tree")
    check("the blackboard's tree")
    assert found == []

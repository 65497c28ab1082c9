"""The glossary, presentation mode, a learner's own text, and the exported course."""

import re

import pytest
from playwright.sync_api import expect

from engine import DecodingError
from playground.features.learn.course import lessons
from playground.sharing.course_site import write_site
from playground.ui.glossary import terms

UNDERLINED = "[...CSS.highlights.get('term') ?? []]"


def middle_of(screen, term):
    found = f"{UNDERLINED}.find((range) => String(range) === '{term}')?.getBoundingClientRect()"
    box = screen.page.wait_for_function(f"{found}?.toJSON()").json_value()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("presenting", [False, True])
def test_a_term_is_defined_on_hover_and_on_focus(screen, presenting):
    height = screen.button("Generate").bounding_box()["height"]
    if presenting:
        screen.press("Presentation mode")
        screen.reload()
        assert screen.button("Generate").bounding_box()["height"] > 1.2 * height
        assert screen.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tip, (x, y) = screen.page.locator(".definition"), middle_of(screen, "Temperature")
    screen.page.mouse.move(x, y)
    expect(tip).to_have_text(f"temperature: {terms()['temperature'].means}")
    assert 0 < tip.bounding_box()["y"] - y < 25
    screen.page.mouse.move(x, y + 200)
    expect(tip).to_be_hidden()
    screen.button("Options").focus()
    screen.page.keyboard.press("Tab")
    expect(tip).to_contain_text(terms()["seed"].means)
    # The example's own text holds "beam" and "guidance", in their everyday sense.
    assert not {"beam", "guidance"} & {*screen.page.evaluate(f"{UNDERLINED}.map(String)")}


def test_a_learner_predicts_from_their_own_text_and_keeps_it(screen):
    screen.tab("Learn")
    screen.press("Just show me")
    screen.labelled("Your text").fill("The cat")
    screen.button("Predict the next token").dblclick()
    expect(screen.panel("own-result")).to_contain_text("your 7 characters")
    screen.settle()
    shown = screen.panel("own-result").text_content()
    screen.reload()
    expect(screen.panel("own-result")).to_have_text(shown)


def test_a_typed_tree_is_stepped_through_and_survives_a_mistake(screen):
    screen.tab("Learn")
    screen.page.get_by_role("button", name="Blackboard").click()
    screen.press("A tree")
    for _ in range(2):
        screen.page.keyboard.press("ArrowRight")
    expect(screen.panel("board-step")).to_have_text("Step 3 of 3")
    expect(screen.panel("board-result")).to_contain_text("2 beamsa bird sings0.288")
    expect(screen.panel("board-result")).to_contain_text("decodingthe cat sleeps0.18")
    screen.labelled("What to work through").select_option(label="A mask")
    screen.settle()
    screen.button("Next").dblclick()
    # 0.024 of the 0.312 that is allowed, and yet all of the 0.6 that "the" has.
    expect(screen.panel("board-result")).to_contain_text("the dog barks2.4%7.7%60.0%")
    screen.find("textarea.code").filter(visible=True).first.fill("a 0.7\nb 0.7")
    expect(screen.problems).to_contain_text(["Line 2"])
    expect(screen.panel("board-tree")).to_contain_text("barks")


def test_the_exported_course_shows_every_case_with_no_network(site, visit, tmp_path):
    write_site(site.host, tmp_path)
    assert "sdk: static" in (tmp_path / "README.md").read_text("utf-8")
    screen = visit((tmp_path / "index.html").as_uri(), offline=True)
    for lesson in lessons().values():
        screen.page.evaluate(f"location.hash = '{lesson.id}'")
        expect(screen.panel("question")).to_contain_text(lesson.title)
        screen.button(lesson.options[lesson.answer]).last.click()
        expect(screen.panel("question")).to_contain_text("Right.")
        for case in lesson.cases:
            if len(lesson.cases) > 1:
                screen.panel("cases").get_by_role("button", name=case.name, exact=True).click()
            expect(screen.panel("says")).to_contain_text(case.says)
            for name in {*case.panels} - {"stages-note"}:
                expect(screen.panel(name)).to_contain_text(re.compile(r"\w"))
    screen.page.set_viewport_size({"width": 390, "height": 800})
    screen.page.evaluate("location.hash = 'tokens'")
    expect(screen.panel("question")).to_contain_text("Tokens")
    assert screen.panel("question").bounding_box()["y"] < screen.panel("says").bounding_box()["y"]
    screen.press("Just show me")
    screen.page.keyboard.press("ArrowRight")
    expect(screen.panel("place")).to_contain_text("Token 2 of 10")
    expect(screen.panel("stages")).to_contain_text("·and")


def test_on_a_phone_the_exported_course_opens_a_tree_at_its_newest_step(site, visit, tmp_path):
    write_site(site.host, tmp_path)
    screen = visit(f"{(tmp_path / 'index.html').as_uri()}#beams", 390, 720, offline=True)
    screen.press("Just show me")
    box = screen.panel("search").locator(".selected").bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] < 390


def test_an_export_replaces_no_page_of_the_users(site, tmp_path):
    (tmp_path / "index.html").write_text("mine", "utf-8")
    with pytest.raises(DecodingError, match="empty folder"):
        write_site(site.host, tmp_path)
    assert (tmp_path / "index.html").read_text("utf-8") == "mine"

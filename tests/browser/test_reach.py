"""What is clicked and what answers it stay together, for the keyboard and on a small screen."""

import threading

import pytest
from playwright.sync_api import expect

from tests.browser import driver

FOCUSED = (
    "document.activeElement.closest('.playground') && document.activeElement.checkVisibility()"
)


def test_the_focus_stays_on_the_page_after_every_action(screen):
    screen.option("Length, in tokens", "4")

    def press(target):
        target.focus()
        screen.page.keyboard.press("Enter")
        screen.settle()
        assert screen.page.evaluate(FOCUSED), target

    press(screen.button("Generate"))
    expect(screen.button("Generate")).to_be_focused()
    press(screen.button("Write more"))
    screen.type("Temperature value", 30)
    for name in ("Regenerate from there", "Use this branch's prompt and settings", "Greedy"):
        press(screen.button(name))
    for name in ("Remove Top-p", "Remove Temperature", "Undo", "Start afresh", "Undo"):
        press(screen.button(name))
    press(screen.find(".examples summary").last)
    press(screen.find(".examples[open] button").first)
    press(screen.button("Add these settings to Compare"))
    for name in ("Remove lane 5", "Generate", "Open lane 2", "Next"):
        press(screen.button(name))
    screen.tab("Speculate")
    for name in ("1 draft", "Next node", "Generate", "Race plain decoding"):
        press(screen.button(name))
    screen.tab("Learn")
    for name in ("Just show me", "Open in Sample"):
        press(screen.button(name))


def test_bars_and_nodes_are_worked_by_keyboard(screen):
    screen.generate("The cat", 4)
    keys = screen.page.keyboard
    screen.find('.chart:has([data-panel="stages"])').focus()
    for _ in range(3 + 9):  # past the three headings
        keys.press("ArrowDown")
    token = int(screen.find(".tip").text_content().split("id ")[1].split()[0])
    keys.press("Enter")
    screen.settle()
    assert screen.ids()[0] == token
    screen.tab("Beam")
    screen.find('.chart:has([data-panel="search"])').focus()
    keys.press("ArrowUp")
    keys.press(" ")
    expect(screen.panel("search").locator(".selected")).to_be_focused()
    screen.tab("Constrain")
    screen.find('.chart:has([data-panel="automaton"])').focus()
    keys.press("ArrowDown")
    expect(screen.find(".tip")).to_contain_text("State 0")


@pytest.mark.parametrize(("motion", "duration"), [("no-preference", "0.12s"), ("reduce", "0s")])
def test_bars_glide_unless_motion_is_reduced(visit, site, motion, duration):
    screen = visit(site.url, reduced_motion=motion)
    bar = screen.panel("stages").locator(".filled").nth(1).element_handle()
    before = bar.get_attribute("width")
    screen.type("Temperature value", 2)
    assert bar.evaluate("bar => bar.isConnected")
    assert bar.get_attribute("width") != before
    assert bar.evaluate("bar => getComputedStyle(bar).transitionDuration").startswith(duration)


def test_the_first_picture_does_not_wait_for_plotly(browser, site):
    page = browser.new_page()
    page.route("**/plotly.min.js", lambda route: None)
    screen = driver.Screen(page, site.url)
    expect(screen.panel("stages")).to_contain_text("all the rest")
    assert page.evaluate("window.Plotly") is None
    page.close()


def test_a_study_shows_its_progress_stop_and_errors_beside_its_button(visit, site, monkeypatch):
    screen = visit(site.url, 1280, 720)
    screen.wait_for_model()
    screen.tab("Compare")
    model, gate = site.engine.registry.model(site.host.models[0]), threading.Event()
    forward = model.forward
    monkeypatch.setattr(model, "forward", lambda requests: gate.wait(60) and forward(requests))
    for name in ("Draw samples", "Run the sweep"):
        gate.clear()
        screen.button(name).click()
        expect(screen.button("Stop this")).to_be_in_viewport()
        screen.button("Stop this").click()
        gate.set()
        screen.settle()
        expect(screen.button("Stop this")).to_have_count(0)
    screen.labelled("Prompt").fill("")
    screen.press("Run the sweep")
    expect(screen.find(".job-status .problem:not(:empty)")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("tab", "panel"), [("Constrain", "automaton"), ("Constrain", "stages"), ("Speculate", "tree")]
)
def test_on_a_phone_a_picture_and_its_step_buttons_are_on_screen_together(visit, site, tab, panel):
    screen = visit(site.url, 390, 720)
    screen.tab(tab)
    card = screen.find(f'.card:has([data-panel="{panel}"])')
    card.evaluate("card => card.scrollIntoView()")
    before = card.locator(".place").text_content(), screen.panel(panel).inner_html()
    card.get_by_label("Next", exact=True).click()
    screen.settle()
    assert screen.in_view(card.get_by_label("Next", exact=True))
    assert screen.in_view(card.locator(".chart"))
    assert card.locator(".place").text_content() != before[0]
    assert screen.panel(panel).inner_html() != before[1]

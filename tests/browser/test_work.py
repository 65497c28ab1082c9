"""Nothing that a visitor has set or made is lost, and whatever replaces it can be undone."""

import pytest
from playwright.sync_api import expect

from tests.browser import driver


def lanes(screen):
    return screen.find(".lane-row span").all_text_contents()


def test_a_reload_and_a_new_window_keep_the_work(screen, site):
    screen.generate("The cat", 5)
    screen.add("Top-k")
    screen.type("Top-k k", 7)
    screen.press("Generate")
    written = screen.ids()
    screen.tab("Constrain")
    screen.labelled("Schema").fill('{"type": "integer"}')
    screen.tab("Compare")
    screen.press("Remove lane 1")
    screen.labelled("Lane name").fill("Mine")
    screen.labelled("Model").select_option(index=1)
    screen.reload()
    assert (lanes(screen)[0], len(lanes(screen))) == ("Mine", 3)
    assert screen.labelled("Model").evaluate("list => list.selectedIndex") == 1
    screen.press("Undo")  # the history is kept too
    assert screen.labelled("Model").evaluate("list => list.selectedIndex") == 0
    screen.page.wait_for_timeout(400)
    screen.page.evaluate("sessionStorage.clear(); Storage.prototype.setItem = () => {}")
    screen.reload()  # as a new window, which has only what was saved last
    screen.tab("Constrain")
    expect(screen.labelled("Schema")).to_have_value('{"type": "integer"}')
    screen.tab("Sample")
    assert (screen.ids(), screen.headings()[-1]) == (written, "Top-k 7")
    expect(screen.panel("branches").locator("[aria-pressed]")).to_have_count(3)


def test_back_and_forward_move_between_tabs(screen):
    selected = screen.find('[role="tab"][aria-selected="true"]')
    screen.tab("Beam")
    screen.tab("Learn")
    for go, tab in (("back", "Beam"), ("back", "Sample"), ("forward", "Beam")):
        screen.page.evaluate(f"history.{go}()")
        expect(selected).to_have_text(tab)
    expect(screen.panel("place")).to_have_text("Step 5 of 64")


@pytest.mark.slow
def test_the_work_outlives_the_server(visit, tiny_model):
    port, options = driver.free_port(), ("--model", tiny_model)
    with driver.app_process(*options, port=port) as (url, _):
        screen = visit(url)
        screen.wait_for_model()
        screen.type("Temperature value", 1.4)
        screen.generate("The cat", 6)
        first = screen.ids()
        screen.generate("The dog")
        second = screen.ids()
    screen.button("Generate").click()
    expect(screen.problems.first).to_contain_text("Your work is still here")
    with driver.app_process(*options, port=port):
        screen.panel("branches").get_by_role("button").nth(1).click()
        expect(screen.panel("remarks")).to_contain_text("The cat", timeout=60_000)
        screen.settle()
        assert screen.ids() == first
        screen.reload()
        screen.panel("branches").get_by_role("button").nth(2).click()
        screen.settle()
        assert (screen.ids(), screen.headings()[1]) == (second, "Temperature 1.4")
        expect(screen.labelled("Prompt")).to_have_value("The dog")
        screen.page.goto("about:blank")
    screen.errors[:] = [
        error for error in screen.errors if "net::" not in error and "fetch" not in error.lower()
    ]


def test_a_link_never_overwrites_a_typed_prompt(screen, visit, site):
    screen.generate("The cat", 3)
    link = screen.copied()
    screen.labelled("Prompt").fill("Typed after copying")
    screen.reload()
    expect(screen.labelled("Prompt")).to_have_value("Typed after copying")

    other, held = visit(site.url), []
    other.page.route("**/playground/link", lambda route: held.append(route))
    with other.page.expect_request("**/playground/link"):
        other.page.goto(link)
    other.labelled("Prompt").fill("Typed while it opens")
    held[0].continue_()
    expect(other.panel("remarks")).to_contain_text("The cat")
    other.reload()
    expect(other.labelled("Prompt")).to_have_value("Typed while it opens")
    assert other.ids() == screen.ids()


def test_whatever_replaces_the_lanes_can_be_undone(screen):
    screen.tab("Compare")
    screen.labelled("Lane name").fill("By hand")
    screen.generate("The cat", 3)
    before = lanes(screen), screen.ids()

    def preset():
        screen.page.get_by_text("Task presets").click()
        screen.find(".ready[open] button").first.click()

    def each_order():
        screen.press("Paste…")
        screen.press("Try an example")
        screen.button("Compare under each engine's order").click()

    for replace in (preset, each_order, screen.button("Start afresh").click):
        replace()
        screen.settle()
        replaced = lanes(screen)
        assert "By hand" not in replaced
        screen.press("Undo")
        assert (lanes(screen), screen.ids()) == before
        expect(screen.labelled("Prompt")).to_have_value("The cat")
        screen.press("Redo")
        assert lanes(screen) == replaced
        screen.page.keyboard.press("Control+z")
        screen.settle()
        assert lanes(screen) == before[0]


@pytest.mark.parametrize("delay", [0, 150])
def test_a_double_click_removes_one(screen, delay):
    screen.add("Top-k")
    screen.button("Remove Temperature").dblclick(delay=delay)
    screen.settle()
    assert screen.headings() == ["Model", "Top-p 0.9", "Top-k 40"]
    screen.tab("Compare")
    screen.button("Remove lane 1").dblclick(delay=delay)
    screen.settle()
    assert len(lanes(screen)) == 3


def test_a_second_click_before_the_list_is_redrawn_removes_nothing(screen):
    screen.page.route("**/playground/view", lambda route: None)
    for _ in range(2):
        screen.button("Remove Temperature").click()
    screen.page.unroute("**/playground/view")
    screen.settle()
    assert screen.headings() == ["Model", "Top-p 0.9"]


def test_a_browser_that_keeps_nothing_says_so(browser, site):
    page = browser.new_page()
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('No room') }")
    screen = driver.Screen(page, site.url)
    expect(screen.problems).to_contain_text("may lose your changes")
    page.close()


def test_one_window_does_not_destroy_anothers_work(browser, site):
    context = browser.new_context()

    def window():
        screen = driver.Screen(context.new_page(), site.url)
        screen.settle()
        return screen

    def leave(screen):
        screen.page.goto("about:blank")

    first, second = window(), window()
    second.generate("Important", 3)
    written = second.ids()
    leave(second)
    first.page.keyboard.press("ArrowRight")  # it only looks
    first.settle()
    third = window()
    expect(third.labelled("Prompt")).to_have_value("Important")
    expect(third.button("Undo")).to_have_attribute("title", "Undo: Generate")
    leave(third)

    first.labelled("Prompt").fill("Later")
    first.settle()
    first.find(".export summary").click()
    first.press("Open another window's work")
    expect(first.labelled("Prompt")).to_have_value("Important")
    assert first.ids() == written
    first.press("Undo")
    expect(first.labelled("Prompt")).to_have_value("Later")
    context.close()


def held_job(screen):
    """Presses Generate. The job is sent when the result is called."""
    held = []
    screen.page.route("**/queue/join*", lambda route: held.append(route), times=1)
    with screen.page.expect_request("**/queue/join*"):
        screen.button("Generate").click()
    return lambda: (held[0].continue_(), screen.settle())


def test_a_job_keeps_a_branch_that_was_opened_meanwhile(screen, tmp_path):
    screen.generate("The cat", 3)
    (tmp_path / "cat.json").write_text(screen.export("Save the trace"), "utf-8")
    screen.labelled("Prompt").fill("The dog")
    release, branches = held_job(screen), screen.panel("branches").locator("[aria-pressed]")
    screen.find('[type="file"]').set_input_files(tmp_path / "cat.json")
    expect(branches).to_have_count(3)
    release()
    expect(branches).to_have_count(4)


def test_undo_of_a_waiting_job_leaves_the_prompt(screen):
    shown = screen.ids()
    screen.labelled("Prompt").fill("The dog")
    release = held_job(screen)
    screen.button("Undo").click()
    release()
    expect(screen.labelled("Prompt")).to_have_value("The dog")
    assert screen.ids() == shown


def test_a_link_that_could_not_be_opened_is_tried_again_at_a_reload(screen, visit, site):
    screen.generate("The cat", 3)
    other = visit(site.url)
    other.page.route("**/playground/link", lambda route: route.fulfill(status=204), times=1)
    other.page.goto(screen.copied())
    expect(other.problems).to_contain_text("Your work is still here")
    other.reload()
    expect(other.labelled("Prompt")).to_have_value("The cat")


def test_a_change_that_cannot_be_made_without_the_server_says_so(screen):
    screen.page.route("**/playground/view", lambda route: route.fulfill(status=204))
    screen.button("Remove Top-p").click()
    expect(screen.problems).to_contain_text("Your work is still here")
    screen.labelled("Temperature value, typed").fill("0.33")
    expect(screen.problems).to_contain_text("That change was not made")

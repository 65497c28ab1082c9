"""Pictures are where they can be seen, and their labels are whole and stand by what they name."""

import pytest
from playwright.sync_api import expect

from playground.features.learn.course import lessons


@pytest.fixture
def lesson(visit, site):
    def open_lesson(id, width=1280):
        screen = visit(site.url, width, 720)
        screen.tab("Learn")
        enter(screen, id)
        return screen

    return open_lesson


def enter(screen, id):
    screen.find(".lesson-menu summary").click()
    screen.press(f"{list(lessons()).index(id) + 1} {lessons()[id].title}")


def test_every_lessons_words_and_picture_are_in_the_first_screenful(lesson):
    screen = lesson("tokens")
    for id, each in lessons().items():
        enter(screen, id)
        screen.press("Just show me")
        assert screen.page.evaluate("scrollY") == 0, id
        idea, asked = (screen.find(name).bounding_box() for name in (".idea", ".question"))
        assert idea["y"] < asked["y"]
        assert screen.in_view(screen.find(".guesses")), id
        for name in {*each.cases[0].panels} & {*each.cases[0].home.exhibits().figures}:
            box = screen.panel(name).bounding_box()
            assert 720 - box["y"] >= min(box["height"], 44 + 8 * 25), id  # a heading and 8 rows


def test_on_a_phone_a_lessons_step_buttons_stay_with_its_picture(lesson):
    screen = lesson("loops", 390)
    screen.press("Just show me")
    bars = screen.panel("distributions").locator(".item")
    assert screen.in_view(bars.first)
    bars.last.scroll_into_view_if_needed()
    assert screen.in_view(screen.button("Next"))
    enter(screen, "tokens")
    screen.press("A probability for every token")
    screen.press("See the picture ↓")
    assert screen.in_view(screen.panel("stages"))
    assert screen.in_view(screen.button("Next"))


def test_the_first_lesson_says_nothing_of_samplers_and_the_second_does(lesson):
    screen = lesson("tokens")
    screen.press("Just show me")
    expect(screen.panel("stages")).to_contain_text("49,152 tokens")
    said = screen.find(".case").text_content()
    assert [word for word in ("bits", "kept", "can be picked", "Click") if word in said] == []
    enter(screen, "temperature")
    expect(screen.panel("stages")).to_contain_text("49,152 kept · 2.9 bits")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_masks_reasons_are_whole_and_within_the_frame(lesson, width):
    screen = lesson("bias", width)
    screen.press("Just show me")
    paris = screen.panel("stages").locator('.item[data-key^="token"]').first
    said = " ".join(paris.locator(".reason").all_text_contents())
    assert said.removeprefix("✕ ") == "character 2 is P; expected R"
    for tab in ("Learn", "Constrain"):
        screen.tab(tab)
        frame = screen.find('.chart:has([data-panel="stages"])').bounding_box()
        reasons = screen.panel("stages").locator(".reason").all()
        assert len(reasons) >= 10
        for reason in reasons:
            box = reason.bounding_box()
            assert "…" not in reason.text_content()
            assert frame["x"] <= box["x"] <= frame["x"] + frame["width"] + 1 - box["width"]


def test_a_terms_number_stands_over_its_own_bar(lesson):
    screen = lesson("guidance")
    screen.press("Just show me")
    meters = screen.find(".terms .meter").all()
    assert len(meters) == 18
    for meter in meters:
        bar, number = (meter.locator(part).bounding_box() for part in (".track", "span"))
        assert (number["x"], number["y"] + number["height"]) == pytest.approx((bar["x"], bar["y"]))


def test_the_dashes_where_lanes_part_stand_clear_of_the_current_tokens_outline(screen):
    screen.tab("Compare")
    both = screen.find(".tok.parts.current").first
    expect(both).to_have_css("outline-offset", "3px")  # the solid outline is 1.5 px thick
    expect(screen.find(".lane-number")).to_have_text(["1", "2", "3", "4"])


def test_the_queues_message_leaves_the_header_on_one_line(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.wait_for_model()
    heights = screen.find("header").evaluate(
        """(header, message) => {
          const [before, job] = [header.offsetHeight, header.querySelector(".job")];
          job.hidden = false;
          job.firstChild.textContent = message;
          header.querySelector(".status").textContent = "CPU · fast path · 100 tok/s";
          return [before, header.offsetHeight];
        }""",
        "Waiting: you are number 12 in the queue",
    )
    assert heights == [34, 34]


def test_on_a_phone_the_candidate_tree_is_in_the_first_screenful(visit, site):
    screen = visit(site.url, 390, 720)
    screen.tab("Speculate")
    assert screen.page.evaluate("scrollY") == 0
    assert screen.in_view(screen.panel("tree"))


def test_the_whole_beam_tree_is_in_the_first_screenful_with_every_score(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.tab("Beam")
    assert screen.in_view(screen.panel("search"))
    for _ in range(3):
        screen.press("Next")
        scores = screen.panel("search").locator(".item .small").all_text_contents()
        assert len(scores) > 12
        assert all(scores)


def test_show_it_brings_an_impossible_tokens_distribution_into_view(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.tab("Score")
    assert not screen.in_view(screen.panel("stages"))
    screen.press("Show it")
    assert screen.in_view(screen.panel("stages"))


def test_a_checkbox_shows_the_keyboards_focus(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.button("Start afresh").focus()
    screen.page.keyboard.press("Tab")
    focused = "[document.activeElement.type, getComputedStyle(document.activeElement).outlineStyle]"
    assert screen.page.evaluate(focused) == ["checkbox", "solid"]


def test_on_a_projector_the_typed_tree_is_seen_with_its_result_and_marked_when_stale(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.tab("Learn")
    screen.press("Presentation mode")
    screen.find(".lesson-menu summary").click()
    for name in ("✎ Blackboard", "A tree", "Next", "Next"):
        screen.press(name)
    assert screen.in_view(screen.panel("board-result").locator("table"))
    expect(screen.find(".board-tree .stale")).to_be_hidden()
    screen.find(".board textarea").filter(visible=True).fill("a 0.7\nb 0.6")
    expect(screen.find(".board-tree .stale")).to_be_visible()

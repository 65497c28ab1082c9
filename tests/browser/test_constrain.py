import re

from playwright.sync_api import expect


def constrain(screen, kind, label, text):
    screen.labelled("Kind of constraint").select_option(label=kind)
    screen.labelled(label).fill(text)
    screen.settle()


def test_the_recorded_example_follows_a_slider_with_no_tokenizer(screen):
    screen.tab("Constrain")
    expect(screen.panel("automaton")).to_contain_text("here")
    expect(screen.panel("compiled")).to_contain_text("Enforced by outlines-core")
    screen.type("Temperature value", 2)
    expect(screen.panel("stages")).to_contain_text("Temperature 2")
    expect(screen.panel("stages")).to_contain_text("expected")
    assert screen.panel("stages").bounding_box()["y"] < 800


def test_a_pattern_is_checked_run_and_stepped_through(screen):
    screen.tab("Constrain")
    constrain(screen, "Regex", "Pattern", "/^<b>\\d{2}$/")
    screen.labelled("Text to check").fill("<b>4x")
    expect(screen.panel("verdict")).to_contain_text("Rejected at character 5, x: expected [0-9]")
    screen.generate("The cat", 12)
    expect(screen.panel("strip")).to_have_text(re.compile(r"<b>\d\d<\|im_end\|>"))
    expect(screen.panel("mask-tiles")).to_contain_text("✓ valid")
    expect(screen.panel("free-head")).to_contain_text("invalid")
    expect(screen.panel("automaton")).to_contain_text("<b>")
    screen.tokens.nth(3).click()
    expect(screen.panel("mask-tiles")).to_contain_text("10 of 384")
    screen.labelled("Why not…").fill("7")
    screen.press("Force it")
    expect(screen.panel("strip")).to_contain_text("<b>7")
    screen.press("Try several seeds")
    expect(screen.panel("tried")).to_contain_text("6 of 6 valid")


def test_a_bad_constraint_is_explained_and_a_grammar_shows_what_comes_next(screen):
    screen.tab("Constrain")
    constrain(screen, "Regex", "Pattern", "a(?<=b)")
    expect(screen.problems).to_contain_text("lookbehind is not supported, at character 2")
    constrain(screen, "Grammar", "Grammar", 'start: "let " /[xy]/')
    expect(screen.problems).to_have_count(0)
    screen.generate("The cat", 8)
    expect(screen.panel("next")).to_contain_text("Forced text let·")
    screen.labelled("Kind of constraint").select_option(label="Regex")
    expect(screen.labelled("Pattern")).to_have_value("a(?<=b)")


def test_a_grammars_fault_is_marked_and_its_rules_are_shown(screen):
    screen.tab("Constrain")
    grammar = 'start: "(" inner ")"\ninner: start | leaf\nleaf: "x"'
    constrain(screen, "Grammar", "Grammar", f"{grammar} )")
    expect(screen.problems).to_contain_text("At line 3, column 11")
    expect(screen.page.get_by_text("Go to line 3, column 11")).to_be_visible()
    constrain(screen, "Grammar", "Grammar", grammar)
    screen.generate("The cat", 8)
    screen.tokens.first.click()
    expect(screen.panel("automaton-head")).to_contain_text("The rules that the text is inside")
    expect(screen.panel("automaton").locator("li").first).to_have_text('start"(" inner ")"')


def test_every_edge_of_the_automaton_ends_in_an_arrowhead(screen):
    screen.tab("Constrain")
    gaps = screen.panel("automaton").evaluate("""(slot) =>
      [...slot.querySelectorAll(".edge:not(.head)")].map((edge) => {
        const last = edge.getPointAtLength(edge.getTotalLength());
        const end = last.matrixTransform(edge.getScreenCTM());
        const head = edge.nextSibling.getBoundingClientRect();
        return Math.hypot(head.x + head.width / 2 - end.x, head.y + head.height / 2 - end.y);
      })""")
    assert len(gaps) > 3
    assert max(gaps) < 5

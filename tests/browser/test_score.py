from playwright.sync_api import expect

from tests.browser.driver import Screen

TEXT = " the sky is blue because the cat sat on the mat"


def impossible(screen):
    return screen.panel("texts").locator(".tok.impossible")


def test_a_pasted_text_gets_a_verdict_that_follows_the_sliders(screen, site, visit):
    screen.tab("Score")
    expect(screen.panel("verdicts")).to_contain_text("could not have written token 20")
    expect(screen.button("Step")).to_be_hidden()
    screen.labelled("Text to score").fill(TEXT)
    expect(screen.panel("stale")).to_contain_text("Stale")
    screen.button("Score this text").dblclick()
    screen.settle()
    recipe = {"model": site.host.models[0], "prompt": screen.labelled("Prompt").input_value()}
    for p in (0.9, 0.999, 1):
        screen.type("Top-p p", p)
        chain = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": p}]
        verdict = site.engine.score(TEXT, {**recipe, "chain": chain}).verdict
        expect(screen.panel("verdicts")).to_contain_text(verdict.message)
        expect(impossible(screen)).to_have_count(len(verdict.impossible))
    assert verdict.possible

    screen.press("Greedy")
    screen.panel("texts").locator(".tok").nth(3).click()
    expect(screen.panel("selected-token")).to_contain_text("Greedy decoding takes rank 1")
    expect(screen.panel("stages")).to_contain_text("in the text")
    screen.page.get_by_placeholder("a token, #id or end").filter(visible=True).fill("sun")
    expect(screen.panel("why")).to_contain_text("·sun")
    said = screen.panel("verdicts").text_content()
    screen.reload()
    expect(screen.panel("verdicts")).to_have_text(said)
    guest = visit(screen.copied())
    guest.settle()
    expect(guest.panel("verdicts")).to_have_text(said)
    expect(guest.labelled("Text to score")).to_have_value(TEXT)


def test_a_saved_page_marks_the_impossible_tokens(screen, browser, tmp_path):
    screen.tab("Score")
    (file := tmp_path / "run.html").write_text(screen.export("Save as a web page"), "utf-8")
    saved = Screen(browser.new_page(offline=True), file.as_uri())
    expect(impossible(saved)).to_have_count(2)
    saved.page.keyboard.press("Home")
    expect(saved.panel("selected-token")).to_contain_text("at rank 3")
    assert saved.errors == []
    saved.page.close()


def test_the_first_impossible_token_of_a_long_text_is_in_sight(screen):
    screen.tab("Score")
    screen.labelled("Text to score").fill("z\n" * 100)
    screen.press("Score")
    strip = screen.panel("texts").locator(".strip")
    assert strip.evaluate("strip => strip.scrollTop") < 20
    strip.evaluate("strip => { strip.scrollTop = 1000 }")
    screen.press("Show it")
    assert strip.evaluate("strip => strip.scrollTop") < 20

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import softmax

from engine.assets import ASSETS
from engine.samplers import percent
from tests.browser import driver

CHAIN = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]


def rerun(site, prompt, length, **changes):
    recipe = {"model": site.host.models[0], "prompt": prompt, "seed": 7, "chain": CHAIN}
    return site.engine.run({**recipe, "max_tokens": length, **changes}).tokens


def test_a_drag_reshapes_the_recorded_example_with_no_model(screen):
    expect(screen.panel("ending")).to_contain_text("recorded example")
    track = screen.labelled("Temperature value")
    box = track.bounding_box()
    screen.page.mouse.move(box["x"] + 70, box["y"] + 12)
    screen.page.mouse.down()
    screen.page.mouse.move(box["x"] + 200, box["y"] + 12, steps=25)
    value = float(track.input_value())
    assert value > 2
    logits = np.load(ASSETS / "examples" / "sample.npy").astype(float)
    expect(screen.panel("stages")).to_contain_text(f"Temperature {value:g}")
    expect(screen.panel("stages")).to_contain_text(percent(softmax(logits / value).max()))
    screen.page.mouse.up()
    assert screen.panel("stages").bounding_box()["y"] < 400


def test_generate_step_and_walk(screen, site):
    screen.generate("The cat", 6)
    assert screen.ids() == rerun(site, "The cat", 6)
    screen.button("Step").click()
    screen.press("Step")
    assert screen.ids() == rerun(site, "The cat", 8)
    screen.tokens.nth(2).click()
    screen.page.keyboard.press("ArrowRight")
    expect(screen.panel("place")).to_have_text("Token 4 of 8")
    screen.page.keyboard.press("End")
    screen.page.keyboard.press("ArrowLeft")
    expect(screen.panel("place")).to_have_text("Token 7 of 8")
    screen.button("Play").click()
    expect(screen.panel("place")).to_have_text("Token 8 of 8")
    expect(screen.panel("passes-tiles")).to_contain_text("reused")


def test_a_bar_forces_its_token_and_the_old_branch_stays(screen, site):
    screen.generate("The cat", 6)
    first = screen.ids()
    screen.tokens.nth(2).click()
    screen.settle()
    bar = screen.panel("stages").locator('[data-key^="token"]').nth(8).locator(".target").first
    bar.hover()
    hover = screen.find(".tip").text_content()
    token = int(hover.split("id ")[1].split()[0])
    assert "bytes" in hover
    assert token != first[2]
    bar.click()
    screen.settle()
    assert screen.ids() == rerun(site, "The cat", 6, prefix=[*first[:2], token])
    expect(screen.find(".tok.forced")).to_have_count(1)
    screen.panel("branches").get_by_role("button").nth(1).click()
    screen.settle()
    assert screen.ids() == first


def test_the_strip_marks_where_new_settings_part(screen, site):
    screen.generate("The cat", 12)
    hot = rerun(site, "The cat", 12, chain=[{"type": "temperature", "value": 3}, CHAIN[1]])
    parting = next(
        i for i, pair in enumerate(zip(screen.ids(), hot, strict=True)) if len({*pair}) > 1
    )
    screen.type("Temperature value", 3)
    expect(screen.tokens.nth(parting)).to_contain_class("changed")
    screen.press("Regenerate from there")
    assert screen.ids() == hot
    expect(screen.find(".tok.changed, .tok.forced")).to_have_count(0)


def test_cards_are_added_moved_switched_off_and_removed(screen):
    screen.generate("The cat", 6)

    def headings():
        screen.settle()
        return screen.headings()[1:]

    screen.add("Top-k")
    screen.button("Move Top-k earlier").click()
    assert headings() == ["Temperature 0.8", "Top-k 40", "Top-p 0.9"]
    screen.page.keyboard.press("Enter")
    assert headings() == ["Top-k 40", "Temperature 0.8", "Top-p 0.9"]
    screen.page.get_by_role("checkbox", name="Temperature").uncheck()
    screen.button("Remove Top-p").click()
    assert headings() == ["Top-k 40"]
    screen.press("Jump to the cut")
    assert screen.panel("stages").locator(".rank").last.text_content() in ("44", "45")
    screen.add("Mirostat")
    expect(screen.panel("readings")).to_contain_text("surprise")
    assert screen.chart("readings")[0]["y"][0] == 10


def test_why_not_names_the_stage(screen):
    screen.generate("The cat", 4)
    screen.press("Remove Top-p")
    screen.add("Minimum length")
    screen.press("the end token")
    expect(screen.panel("why")).to_contain_text("Minimum length removed it")
    expect(screen.panel("why")).to_contain_text("only 0 of 16 tokens")


def test_bad_input_is_explained_and_nothing_is_lost(screen, site):
    screen.generate("The cat", 4)
    written = screen.ids()
    screen.type("Top-p p", 1.5)
    expect(screen.find(".stage .problem:not(:empty)")).to_contain_text("less than or equal to 1")
    screen.type("Top-p p", 0.9)
    for prompt, said in (("", "prompt is empty"), ("word " * 400, "Shorten the prompt")):
        screen.generate(prompt)
        expect(screen.problems).to_contain_text(said)
        expect(screen.labelled("Prompt")).to_have_value(prompt)
    screen.labelled("Model").select_option(index=1)
    expect(screen.problems).to_contain_text("Unknown model")
    assert screen.ids() == written
    screen.labelled("Model").select_option(index=0)
    screen.generate("The dog")
    expect(screen.problems).to_have_count(0)
    assert screen.ids() == rerun(site, "The dog", 4)


def test_text_stays_text_at_phone_width(visit, site):
    screen = visit(site.url, 390, 800, color_scheme="dark")
    prompt = '<img src=x onerror="throw 1"> ${1+1} {{x}} 你好 🦉\nsecond line'
    screen.generate(prompt, 3)
    screen.labelled("Prompt").fill(prompt + "!")
    screen.button("Options").click()
    screen.press("Show the prompt as the model reads it")
    expect(screen.panel("remarks")).to_contain_text(prompt)
    expect(screen.panel("prompt-tokens")).to_contain_text("<img·src=x")
    assert screen.page.locator(".playground img").count() == 0
    assert screen.page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.hub
@pytest.mark.slow
def test_the_real_model_streams_and_stops(visit):
    with driver.app_process("--device", "cpu") as (url, _):
        screen = visit(url)
        screen.wait_for_model()
        expect(screen.panel("status")).to_contain_text("fast path")
        screen.generate("What is the capital of France?", 16)
        expect(screen.panel("strip")).to_contain_text("Paris")
        screen.add("Minimum length")
        screen.type("Minimum length n", 2000)
        screen.option("Length, in tokens", "2000")
        screen.button("Generate").click()
        expect(screen.tokens.nth(20)).to_be_attached()
        screen.press("Stop")
        expect(screen.panel("ending")).to_contain_text("It was stopped")
        assert 20 < screen.tokens.count() < 2000
        screen.page.goto("about:blank")


def test_a_moved_slider_fetches_the_logits_of_the_earlier_steps_too(screen, site):
    screen.generate("The cat", 6)
    screen.page.keyboard.press("End")
    screen.settle()
    run = screen.page.evaluate(
        "JSON.parse(sessionStorage['decoding-playground']).work.tabs.sample.run"
    )
    del site.store.logits_of(run)[0]
    screen.type("Temperature value", 3)
    expect(screen.button("Regenerate from there")).to_be_visible()


def test_a_heading_that_is_cut_keeps_its_value(visit, site):
    assert visit(site.url, 390, 844).headings()[1] == "Temp… 0.8"

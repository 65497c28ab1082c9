"""The methods that have no tab of their own, in a browser."""

from playwright.sync_api import expect


def test_dragging_the_scale_redraws_the_columns_before_the_slider_is_let_go(screen):
    screen.strategy("Guidance")
    screen.labelled("negative").fill("The sea")
    screen.generate("The cat", 6)
    expect(screen.panel("details")).to_contain_text("1.5 × (ln prompt")
    screen.settle()
    before, track = (
        screen.panel("stages").inner_text(),
        screen.page.get_by_role("slider", name="Scale").bounding_box(),
    )
    middle = track["y"] + track["height"] / 2
    screen.page.mouse.move(track["x"] + 0.3 * track["width"], middle)
    screen.page.mouse.down()
    screen.page.mouse.move(track["x"] + track["width"], middle, steps=5)
    expect(screen.panel("details")).to_contain_text("+ 5 × (ln prompt")
    expect(screen.panel("stages")).not_to_have_text(before)
    screen.page.mouse.up()


def test_the_tree_of_futures_grows_follows_the_token_and_outlasts_a_reload(screen):
    screen.generate("The cat", 6)
    screen.press("Futures")
    boxes = screen.panel("probe").locator(".item")
    expect(boxes).to_have_count(13)
    boxes.last.click()
    expect(boxes).to_have_count(25)
    screen.reload()
    expect(boxes).to_have_count(25)
    screen.tokens.nth(3).click()
    expect(boxes).to_have_count(13)
    screen.press("takes that branch")
    token = int(boxes.nth(2).get_attribute("data-key").split()[1])
    boxes.nth(2).dblclick()
    expect(screen.panel("branches").locator("b")).to_have_count(3)
    screen.settle()
    assert screen.ids()[3] == token
    expect(screen.problems).to_have_count(0)


def test_the_lens_follows_the_steps(screen):
    screen.generate("The cat", 12)
    screen.press("Layers")
    for position in (0, 10):
        screen.tokens.nth(position).click()
        cell = f'[data-key="layer 2 token {screen.ids()[position]}"]'
        expect(screen.panel("probe").locator(cell)).to_be_attached()


def test_a_watermarks_evidence_falls_as_the_text_is_replaced(screen):
    screen.add("Watermark")
    expect(screen.labelled("Watermark ngram_len, typed")).to_have_count(0)
    screen.type("Watermark bias", 9)
    screen.generate("The cat", 80)
    expect(screen.panel("stages")).to_contain_text("★")
    screen.press("Detect the watermark")
    expect(screen.panel("watermark")).to_contain_text("It carries this watermark")
    screen.labelled("Text to score").fill("Once upon a time there was a cat.")
    expect(screen.panel("watermark")).to_contain_text("is not found")


def test_the_examples_menu_fits_the_first_screen_and_opens_a_method(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.find(".bar .examples summary").click()
    assert screen.in_view(screen.find(".bar .examples .entries"))
    screen.press("Reranking by minimum Bayes risk")
    expect(screen.panel("details").locator(".heat-cell")).to_have_count(36)

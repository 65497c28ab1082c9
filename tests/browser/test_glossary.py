"""Terms in drawings, in buttons and in sentences are defined for the pointer and the keyboard."""

from playwright.sync_api import expect

from playground.ui.glossary import terms

MIDDLE_OF_THE_WORD = """(element, word) => {
  const [range, start] = [new Range(), element.firstChild.data.indexOf(word)];
  range.setStart(element.firstChild, start);
  range.setEnd(element.firstChild, start + word.length);
  const box = range.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}"""


def test_a_term_in_a_drawing_or_a_button_is_defined_on_hover(screen):
    definition, tip = screen.page.locator(".definition"), screen.find(".tip")
    summary = screen.panel("stages").get_by_text("bits").first
    screen.page.mouse.move(*summary.evaluate(MIDDLE_OF_THE_WORD, "bits"))
    expect(definition).to_have_text(f"bit: {terms()['bit'].means}")
    assert definition.bounding_box()["y"] > tip.bounding_box()["y"] + tip.bounding_box()["height"]
    screen.button("Logits").hover()
    expect(definition).to_have_text(f"logit: {terms()['logit'].means}")
    screen.press("Logits")
    expect(definition).to_be_hidden()
    screen.tokens.filter(has_text="beam").hover()  # the model's own word
    expect(definition).to_be_hidden()


def test_a_term_in_a_drawing_is_defined_on_a_tap(visit, site):
    screen = visit(site.url, 390, 720, has_touch=True)
    summary = screen.panel("stages").get_by_text("bits").first
    summary.scroll_into_view_if_needed()
    screen.page.touchscreen.tap(*summary.evaluate(MIDDLE_OF_THE_WORD, "bits"))
    expect(screen.page.locator(".definition")).to_contain_text(terms()["bit"].means)


def test_the_keyboard_reaches_the_terms_of_buttons_drawings_and_sentences(screen):
    definition, keys = screen.page.locator(".definition"), screen.page.keyboard
    screen.button("Probabilities").focus()
    keys.press("Tab")
    expect(definition).to_contain_text(terms()["logit"].means)
    screen.find('.chart:has([data-panel="stages"])').focus()
    for _ in range(2):
        keys.press("ArrowDown")
    expect(definition).to_contain_text(terms()["temperature"].means)
    screen.tab("Learn")
    screen.button("Just show me").focus()
    reached = []
    for _ in range(3):
        keys.press("?")
        reached.append(definition.text_content().partition(":")[0])
    assert reached == ["token", "vocabulary", "decoding"]
    expect(screen.button("Just show me")).to_be_focused()

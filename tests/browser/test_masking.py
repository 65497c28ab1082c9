from playwright.sync_api import expect

from tests.browser.test_constrain import constrain


def test_forced_text_is_jumped_and_the_libraries_are_compared(screen):
    screen.tab("Constrain")
    constrain(screen, "Regex", "Pattern", "The sky is [0-9] because")
    screen.labelled("Jump forward over forced text").check()
    screen.generate("The cat", 20)
    expect(screen.find(".tok.jumped").first).to_have_text("The")
    expect(screen.panel("savings")).to_contain_text("2 in place of")

    screen.button("Compare libraries").click()
    screen.page.get_by_role("button", name="Stop this").filter(visible=True).click()
    screen.settle()
    expect(screen.panel("backends")).to_contain_text("Gives this run's constraint")
    screen.press("Compare libraries")
    expect(screen.panel("backends").locator("tbody tr")).to_have_count(4)
    expect(screen.panel("backends")).not_to_contain_text("△")
    expect(screen.panel("disagreement")).to_contain_text("At token 1 the masks disagree")
    screen.tokens.last.click()
    expect(screen.panel("disagreement")).to_contain_text("the masks agree")

    screen.reload()
    expect(screen.labelled("Jump forward over forced text")).to_be_checked()
    expect(screen.panel("disagreement")).to_contain_text("the masks agree")

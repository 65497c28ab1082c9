from playwright.sync_api import expect

from tests.browser.test_constrain import constrain


def test_the_particles_follow_step_a_click_and_a_reload(screen):
    screen.tab("Constrain")
    particles = screen.panel("particles")
    expect(particles).to_be_hidden()
    constrain(screen, "Regex", "Pattern", "[a-z]{2} [0-9]")
    screen.strategy("SMC")
    for count in (1, 2):
        screen.press("Step")
        expect(particles).to_contain_text(f"ESS at each of the {count} step")
    screen.press("Write more")
    screen.tokens.last.click()
    expect(particles).to_contain_text("★")
    screen.item("particles", 0).click()
    expect(particles.locator("text.now")).to_have_text("Token 1")
    screen.page.reload()
    expect(screen.panel("particles-summary")).to_contain_text("the ESS is 16.0 of 16")


def test_the_bias_is_refused_measured_and_marked_stale(screen):
    screen.tab("Constrain")
    screen.press("Measure the bias")
    expect(screen.problems).to_contain_text("its texts cannot all be compared")
    screen.press("Load an example")
    expect(screen.problems).to_have_count(0)
    expect(screen.panel("bias").locator("tbody tr")).to_have_count(3)
    expect(screen.panel("bias")).to_contain_text("measured: 16 runs, 64 particles")
    expect(screen.panel("bias")).not_to_contain_text("Stale")
    expect(screen.panel("particles-summary")).to_contain_text("of 64")
    screen.labelled("Particles to measure").select_option(label="4 particles")
    expect(screen.panel("bias")).to_contain_text("Stale")

from playwright.sync_api import expect

CHAIN = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]


def fill_a_budget_of(screen, nodes):
    screen.page.get_by_role("checkbox", name="Only the nodes that pay").uncheck()
    screen.type("Draft nodes", nodes)


def test_a_round_in_three_steps_with_its_mask(screen):
    screen.tab("Speculate")
    expect(screen.panel("ending")).to_contain_text("recorded example")
    assert screen.panel("tree").bounding_box()["y"] < 520
    screen.page.keyboard.press("Home")
    for says in ("The drafter offers 3 guesses", "One pass scores", "This pass wrote"):
        expect(screen.panel("tree-says")).to_contain_text(says)
        screen.page.keyboard.press("ArrowRight")
    expect(screen.panel("place")).to_contain_text("Round 2 of")
    screen.press("3 accept")
    screen.item("tree", 1).hover()
    expect(screen.panel("mask").locator(".lit")).to_have_count(1)
    screen.item("mask", 1).click()
    expect(screen.panel("node")).to_contain_text("from head 1 · p = ")


def test_exact_speculation_writes_the_plain_text_and_wins_or_loses_its_race(screen, site):
    screen.tab("Speculate")
    fill_a_budget_of(screen, 64)
    screen.generate("The cat", 12)
    plain = {"model": site.host.models[0], "prompt": "The cat", "seed": 7, "chain": CHAIN}
    assert screen.ids() == site.engine.run({**plain, "max_tokens": 12}).tokens
    assert screen.panel("tree").locator(".item").count() >= 65
    screen.press("Race plain decoding")
    expect(screen.panel("payoff")).to_contain_text("identical")
    screen.page.get_by_role("button", name="Typical").click()
    screen.press("Run the new settings")
    expect(screen.panel("tree-head")).to_contain_text("typical rule: changes the output")
    screen.press("Race plain decoding")
    expect(screen.panel("payoff")).to_contain_text("parts at token")
    screen.press("Draw at this round")
    expect(screen.panel("tally-caption")).to_contain_text("Drawn here")
    expect(screen.panel("tally")).to_contain_text("Typical: ✕ off the target")
    screen.press("Measure every budget")
    expect(screen.panel("curve-caption")).to_contain_text("Measured here")


def test_the_explanation_of_a_node_in_a_large_tree_is_on_screen(visit, site):
    screen = visit(site.url, 1280, 720)
    screen.tab("Speculate")
    fill_a_budget_of(screen, 32)
    screen.generate("The cat", 6)
    for number in (1, 32):
        screen.page.evaluate("scrollTo(0, 0)")
        screen.item("tree", number).click()
        screen.settle()
        expect(screen.item("tree", number)).to_contain_class("selected")
        assert screen.in_view(screen.panel("node"))
        assert screen.in_view(screen.item("tree", number))

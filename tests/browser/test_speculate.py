from playwright.sync_api import expect

CHAIN = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]


def centre(screen, figure, box):
    left, top, width, height = screen.panel(figure).evaluate(f"p => p.layout.meta.lights[{box}]")[
        -1
    ]
    return left + width / 2, top + height / 2


def test_a_round_in_three_steps_with_its_mask(screen):
    screen.tab("Speculate")
    expect(screen.panel("ending")).to_contain_text("recorded example")
    assert screen.panel("tree").bounding_box()["y"] < 520
    screen.page.keyboard.press("Home")
    for says in ("The drafter offers 7 guesses", "One pass scores", "This pass wrote"):
        expect(screen.panel("tree-says")).to_contain_text(says)
        screen.page.keyboard.press("ArrowRight")
    expect(screen.panel("place")).to_contain_text("Round 2 of")
    screen.press("3 accept")
    screen.point("tree", *centre(screen, "tree", 1))
    expect(screen.find('.chart:has([data-panel="mask"]) .light')).to_have_count(1)
    screen.click_point("mask", *centre(screen, "mask", 1))
    expect(screen.panel("node")).to_contain_text("from head 1 · p = ")


def test_exact_speculation_writes_the_plain_text_and_wins_or_loses_its_race(screen, site):
    screen.tab("Speculate")
    screen.type("Draft nodes", 64)
    screen.generate("The cat", 12)
    plain = {"model": site.models[0], "prompt": "The cat", "seed": 7, "chain": CHAIN}
    assert screen.ids() == site.engine.run({**plain, "max_tokens": 12}).tokens
    assert len(screen.panel("tree").evaluate("p => Object.keys(p.layout.meta.lights)")) >= 65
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

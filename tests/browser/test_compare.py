import csv

from playwright.sync_api import expect


def test_lanes_part_and_one_opens_in_its_own_tab(screen):
    screen.tab("Compare")
    expect(screen.find(".lane")).to_have_count(4)
    screen.generate("The cat", 8)
    expect(screen.find('.tok.parts[title^="The lanes part"]')).to_have_count(4)
    screen.find(".lane").nth(2).locator(".tok").nth(5).click()
    expect(screen.panel("place")).to_have_text("Token 6 of 8")
    expect(screen.panel("distributions")).to_contain_text("Min-p")
    screen.press("Open lane 2")
    expect(screen.panel("place")).to_have_text("Step 8 of 8")
    screen.page.keyboard.press("Home")
    expect(screen.panel("scores")).to_contain_text("Cut-off")
    expect(screen.panel("place")).to_have_text("Step 1 of 8")
    screen.type("Beams", 2)
    screen.press("Run the new settings")
    expect(screen.panel("ranking").locator("tbody tr")).to_have_count(3)
    screen.press("Add these settings to Compare")
    expect(screen.panel("lane-list")).to_contain_text("width 2")


def test_pasted_settings_run_under_each_order_and_a_sweep_saves_its_csv(screen):
    screen.tab("Compare")
    screen.generate("=The cat", 5)
    screen.press("Paste…")
    screen.labelled("Request or settings").fill("llama-cli -m x.gguf \\\n --temp=2 --top-p 0.5")
    expect(screen.panel("pasted")).to_contain_text(
        "Top-k 40 → Top-p 0.5 → Min-p 0.05 → Temperature 2"
    )
    screen.press("Compare under each engine's order")
    expect(screen.find(".lane h2")).to_contain_text(
        ["1 llama.cpp", "2 transformers", "3 vLLM, SGLang", "4 Ollama", "5 ExLlamaV2", "6 Kobold"]
    )
    screen.find(".export summary").click()
    screen.press("The settings, as a request…")
    expect(screen.panel("exported")).to_contain_text("The order would be")
    screen.press("Draw samples")
    expect(screen.panel("vote")).to_contain_text("8 seeds")
    screen.press("Run the sweep")
    with screen.page.expect_download() as download:
        screen.button("Download the CSV").click()
    rows = list(csv.DictReader(download.value.path().open(encoding="utf-8-sig", newline="")))
    assert (len(rows), rows[0]["prompt"]) == (24, "'=The cat")

import json

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from tests.test_docs import ROOT, examples


def test_a_link_opens_on_the_same_step(visit, site):
    screen = visit(site.url, permissions=["clipboard-read", "clipboard-write"])
    screen.tab("Beam")
    screen.generate("The dog", 5)
    screen.page.keyboard.press("ArrowLeft")
    screen.button("Copy link").click()
    expect(screen.button("Copied")).to_be_visible()
    other = visit(screen.page.evaluate("navigator.clipboard.readText()"))
    expect(other.panel("place")).to_have_text("Step 4 of 5")
    expect(other.labelled("Prompt")).to_have_value("The dog")
    assert other.ids() == screen.ids()
    other.generate("Another")
    assert "#" not in other.page.url
    expect(visit(f"{site.url}/#link=abc").problems).to_contain_text("damaged")


def test_a_trace_and_a_figure_are_saved_and_the_trace_opens_again(screen, visit, site):
    screen.generate("The cat", 4)
    screen.find(".export summary").click()
    with screen.page.expect_download() as saved:
        screen.button("Save the trace").click()
    for kind, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with screen.page.expect_download() as image:
            screen.find('.figure:has([data-panel="stages"])').get_by_text(kind).click()
        assert image.value.path().read_bytes().startswith(start)
        assert kind == "PNG" or b"all the rest" in image.value.path().read_bytes()
    other = visit(site.url)
    other.page.set_input_files('.playground input[type="file"]', saved.value.path())
    expect(other.panel("ending")).to_contain_text("opened file")
    assert other.ids() == screen.ids()


def test_the_manuals_example_calls_the_endpoint(site):
    (code,) = examples(ROOT / "docs" / "hosting.md")
    code = code.replace("http://127.0.0.1:7860", site.url)
    names = {}
    exec(code.replace('{"prompt"', f'{{"model": {site.models[0]!r}, "seed": 1, "prompt"'), names)
    recipe = {"model": site.models[0], "prompt": "Hi", "seed": 1, "max_tokens": 8}
    assert names["json"].loads(names["trace"])["text"] == site.engine.run(recipe).text


def test_the_endpoint_runs_a_recipe_within_the_hosts_rules(site):
    client = Client(site.url, verbose=False, analytics_enabled=False)
    recipe = {"model": site.models[0], "prompt": "Hi", "seed": 1, "max_tokens": 4}
    assert (
        json.loads(client.predict(recipe, api_name="/run"))["tokens"]
        == site.engine.run(recipe).tokens
    )
    with pytest.raises(AppError, match="Unknown model"):
        client.predict({**recipe, "model": "someone/else"}, api_name="/run")

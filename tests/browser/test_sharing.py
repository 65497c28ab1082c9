import json
from xml.etree import ElementTree

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from engine import Recipe, Trace
from engine.constraints import Check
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
        for name, words in (("stages", "all the rest"), ("criterion", "kept")):
            image = screen.save_figure(name, kind)
            assert image.startswith(start)
            if kind == "SVG":
                text = " ".join(ElementTree.fromstring(image).itertext())
                caption = (
                    "Prompt: The cat",
                    "tiny-llama",
                    "Temperature 0.8 → Top-p 0.9 → draw; seed 7",
                )
                assert all(each in text for each in (words, *caption))
    other = visit(site.url)
    other.page.set_input_files('.playground input[type="file"]', saved.value.path())
    expect(other.panel("ending")).to_contain_text("opened file")
    assert other.ids() == screen.ids()


def test_a_copied_link_never_carries_the_query_string(visit, site):
    screen = visit(f"{site.url}/?__sign=secret")
    screen.page.evaluate("document.querySelector('base')?.remove()")
    for entry in (None, "Copy an embed link"):
        address = screen.copied(entry)
        assert (address.startswith(f"{site.url}/#link="), "secret" in address) == (True, False)
        expect(screen.button("Copy link")).to_be_visible()


@pytest.mark.parametrize("tab", ["Sample", "Compare", "Beam", "Constrain", "Speculate"])
def test_a_saved_page_and_an_embed_step_through_the_run(screen, browser, visit, tmp_path, tab):
    screen.tab(tab)
    screen.generate("The <b>cat", 6)
    screen.page.keyboard.press("Home")
    screen.settle()
    (file := tmp_path / "run.html").write_text(screen.export("Save as a web page"), "utf-8")
    saved = visit(file.as_uri(), offline=True)
    embed = visit(screen.copied("Copy an embed link"), 800, 500)
    embed.settle()
    for each in (screen, saved, embed):
        each.button("Next").click()
        each.page.keyboard.press("ArrowRight")
        each.settle()
    for each in (saved, embed):
        expect(each.panel("place")).to_have_text(screen.panel("place").text_content())
        assert each.ids() == screen.ids()
        expect(each.find(".about, .asked").first).to_contain_text("The <b>cat")
    assert embed.in_view(embed.button("Next"))
    assert embed.in_view(embed.find(".chart").filter(visible=True).first)
    assert (
        embed.page.evaluate("[document.documentElement.scrollWidth, localStorage.length]")[0] <= 800
    )
    assert embed.page.evaluate("localStorage.getItem('decoding-playground')") is None
    if tab == "Sample":
        embed.type("Temperature value", 2)
        assert embed.headings()[1] == "Temperature 2"


def test_the_manuals_example_calls_the_endpoint(site):
    (code,) = examples(ROOT / "docs" / "hosting.md")
    code = code.replace("http://127.0.0.1:7860", site.url)
    names = {}
    exec(
        code.replace('{"prompt"', f'{{"model": {site.host.models[0]!r}, "seed": 1, "prompt"'), names
    )
    recipe = {"model": site.host.models[0], "prompt": "Hi", "seed": 1, "max_tokens": 8}
    assert names["json"].loads(names["trace"])["text"] == site.engine.run(recipe).text


def test_the_endpoint_runs_a_recipe_within_the_hosts_rules(site):
    client = Client(site.url, verbose=False, analytics_enabled=False)
    recipe = {"model": site.host.models[0], "prompt": "Hi", "seed": 1, "max_tokens": 4}
    assert (
        json.loads(client.predict(recipe, api_name="/run"))["tokens"]
        == site.engine.run(recipe).tokens
    )
    with pytest.raises(AppError, match="Unknown model"):
        client.predict({**recipe, "model": "someone/else"}, api_name="/run")


def test_the_endpoints_take_conversations_and_score_and_check_texts(site):
    client = Client(site.url, verbose=False, analytics_enabled=False)
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "The"}]
    recipe = {"model": site.host.models[0], "messages": messages, "seed": 1, "max_tokens": 4}
    written = Trace.model_validate_json(client.predict(recipe, api_name="/run"))
    assert written.choices == site.engine.run(recipe).choices
    strict = {**recipe, "chain": [{"type": "top_k", "k": 1}]}
    for text in (" sky is blue", written.tokens):
        scored = Trace.model_validate_json(client.predict(text, strict, api_name="/score"))
        expected = site.engine.score(text, strict)
        assert (scored.choices, scored.verdict) == (expected.choices, expected.verdict)
    checked = client.predict({"type": "regex", "pattern": "a+"}, "aab", api_name="/check")
    assert (checked["accepted"], checked["position"]) == (False, 2)
    with pytest.raises(AppError, match="no text to score"):
        client.predict("", recipe, api_name="/score")
    with pytest.raises(AppError, match="Unknown type"):
        client.predict({"type": "regexp"}, "a", api_name="/check")


def test_the_api_page_opens_and_its_examples_run(screen, site):
    # Gradio's page asks for this even where there is no MCP server, and the browser logs the 404.
    with screen.page.expect_response("**/mcp/schema"):
        screen.page.get_by_role("button", name="Use via API").click()
    for words in ("/run", "/score", "/check", "Score a text or a list of token ids", "thinking"):
        expect(screen.page.locator(".api-docs")).to_contain_text(words)
    assert "404" in screen.errors.pop()
    client = Client(site.url, verbose=False, analytics_enabled=False)
    for name, endpoint in client.view_api(return_format="dict")["named_endpoints"].items():
        assert client.predict(*(p["example_input"] for p in endpoint["parameters"]), api_name=name)


def test_the_endpoints_give_every_field_and_a_description(site):
    client = Client(site.url, verbose=False, analytics_enabled=False)
    found = client.view_api(return_format="dict")["named_endpoints"]
    assert [*found] == ["/run", "/score", "/check"]
    assert all(len(each["description"]) > 80 for each in found.values())
    assert [*found["/run"]["parameters"][0]["type"]["properties"]] == [*Recipe.model_fields]
    assert [*found["/check"]["returns"][0]["type"]["properties"]] == [*Check.model_fields]

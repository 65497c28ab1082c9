import json

from playwright.sync_api import expect

from tests.browser.test_constrain import constrain

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "nullable": True}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}


def test_the_wrong_value_is_marked_in_indented_json(screen):
    screen.tab("Constrain")
    constrain(screen, "JSON Schema", "Schema", json.dumps(PERSON))
    text, verdict = screen.labelled("Text to check"), screen.panel("verdict")
    text.fill(json.dumps({"name": None, "age": "<b>"}, indent=2))
    expect(verdict.locator("mark")).to_have_text('"<b>"')
    expect(verdict).to_contain_text('at $.age, "<b>" is not of type "integer"')
    text.fill(json.dumps({"name": None, "age": 36}, indent=2))
    expect(verdict).to_contain_text("It is valid, and only its spelling is refused")
    text.fill(json.dumps({"name": None, "age": 36}))
    expect(verdict).to_contain_text("It passes")


def test_a_fault_inside_a_schema_is_marked_in_the_editor(screen):
    screen.tab("Constrain")
    screen.labelled("Text to check").fill("{}")
    screen.labelled("Schema").fill('{"properties": {\n  "a": {"type": "strng"}}}')
    expect(screen.page.get_by_text("Go to line 2, column 17")).to_be_visible()
    said = screen.page.get_by_text('"strng" is not one of array, boolean')
    assert said.inner_text().count("The schema is not valid") == 1

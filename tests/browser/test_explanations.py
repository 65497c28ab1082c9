import json

import pytest
from playwright.sync_api import expect

from engine.constraints import Constraint, Diagram, closed
from playground.features.constrain.automaton import automaton_drawing
from playground.features.constrain.rows import Progress, neighbourhood

NUMBER = {"type": "number"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def test_a_syntax_error_is_marked_where_it_was_typed(screen):
    screen.tab("Constrain")
    box, mark = screen.labelled("Schema"), screen.find(".culprit").filter(visible=True)
    text = '{"title": "' + "long " * 150 + '",\n "description": "😀", oops\n}'
    box.fill(text)
    box.evaluate("area => area.setSelectionRange(3, 3)")
    expect(mark).to_have_text("o")
    expect(box).to_be_focused()
    assert box.evaluate("area => area.selectionStart") == 3
    for width in (1280, 390):
        screen.page.set_viewport_size({"width": width, "height": 720})
        box.evaluate("area => { area.scrollTop = 0 }")
        screen.press("Go to line 2, column 22")
        assert box.evaluate("area => area.value.slice(area.selectionStart)") == "oops\n}"
        # A click on the mark puts the caret where the browser itself has laid out that character.
        box.evaluate("area => area.setSelectionRange(0, 0)")
        box.scroll_into_view_if_needed()
        place = mark.bounding_box()
        screen.page.mouse.click(place["x"] + 1, place["y"] + place["height"] / 2)
        assert box.evaluate("area => area.value.slice(area.selectionStart)") == "oops\n}"
    box.fill("{}")
    screen.settle()
    expect(mark).to_have_count(0)
    expect(screen.find("[data-code] > button").filter(visible=True)).to_have_count(0)


def test_a_patterns_error_is_marked_too(screen):
    screen.tab("Constrain")
    screen.labelled("Kind of constraint").select_option(label="Regex")
    screen.labelled("Pattern").fill("ab)c")
    expect(screen.find(".culprit").filter(visible=True)).to_have_text(")")


def test_closing_an_object_draws_it_and_can_be_undone(screen):
    screen.tab("Constrain")
    screen.labelled("Schema").fill(typed := json.dumps(record(n=NUMBER)))
    screen.settle()
    screen.button("Close the object and draw").dblclick()
    screen.settle()
    expect(screen.panel("automaton")).to_contain_text("‹number›")
    screen.press("Undo")
    expect(screen.labelled("Schema")).to_have_value(typed)


def test_work_that_was_saved_before_a_switch_existed_has_it_off(screen):
    screen.tab("Constrain")
    screen.labelled("Kind of constraint").select_option(label="Banned words")
    screen.labelled("Banned words").fill("Paris")
    switch = screen.labelled("Also ban longer forms")
    expect(switch).to_be_checked()
    screen.settle()
    screen.page.add_init_script("""
      const saved = sessionStorage.getItem("decoding-playground");
      sessionStorage.setItem("decoding-playground", saved.replaceAll('"variants":true,', ""));
    """)
    screen.reload()
    expect(switch).not_to_be_checked()
    expect(screen.panel("compiled")).to_contain_text("Only whole words")
    screen.press("Undo")
    switch.check()
    expect(screen.panel("compiled")).to_contain_text("is banned too")


def test_a_limit_on_words_says_what_is_cut_and_another_unit_keeps_the_count(screen):
    screen.tab("Constrain")
    screen.labelled("Kind of constraint").select_option(label="Length and form")
    screen.labelled("Unit").select_option("words")
    expect(screen.panel("compiled")).to_contain_text("starts one more word is cut")
    screen.page.get_by_label("At most").fill("2")
    screen.generate("Why is the sky blue?")
    expect(screen.page.get_by_text("Without what was cut, it reads").first).to_be_visible()
    screen.labelled("Unit").select_option("sentences")
    expect(screen.page.get_by_label("At most")).to_have_value("2")


FAULTS = """(slot, drawings) => drawings.flatMap((drawing) => {
  slot.innerHTML = drawing;
  const frame = slot.parentElement.getBoundingClientRect();
  const parts = [...slot.querySelectorAll("text:not(.state *, .dashed *), .small, circle.frame")]
    .map((each) => [each.textContent || "a state", each.getBoundingClientRect()])
    .filter(([, box]) => box.width);
  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return parts.flatMap(([name, box], index) => [
    ...(box.left < frame.left || box.right > frame.right || box.top < frame.top ||
      box.bottom > frame.bottom ? [`${name} is clipped`] : []),
    ...parts.slice(0, index).filter(([, other]) => overlap(box, other))
      .map(([other]) => `${name} overlaps ${other}`),
  ]);
})"""


@pytest.mark.parametrize("width", [1280, 390])
def test_a_drawing_with_numbers_is_whole_and_legible_at_every_step(screen, width):
    screen.page.set_viewport_size({"width": width, "height": 720})
    screen.tab("Constrain")
    slot = screen.panel("automaton")
    room = int(slot.locator("svg").get_attribute("width"))
    for schema, text in [
        (record(name={"type": "string"}, price=NUMBER), '{"name": "a\\n", "price": -10.5e+3 }'),
        (record(age={"type": "integer"}), '{"age": -12}'),
        ({"type": "array", "items": NUMBER}, "[ 1.5, 0,2e3 ]"),
        (record(sizes={"type": "array", "items": NUMBER}), '{"sizes": [1.5, 2]}'),
        (NUMBER, "-0.25E7"),
    ]:
        rule = Constraint.parse({"type": "json_schema", "schema": closed(json.dumps(schema))[0]})
        diagram, drawings = Diagram.of(rule.compiled().language), []
        for at in range(len(text) + 1):
            progress = Progress(*(diagram.walk(text[:end].encode()) for end in (at, at + 1)))
            nodes = neighbourhood(room, diagram, progress, whole=False)
            assert len(nodes) == len(diagram)
            drawings.append(str(automaton_drawing(room, diagram, progress, nodes)))
            assert drawings[-1].count('data-key="edge ') == len(diagram.edges)
        assert set(slot.evaluate(FAULTS, drawings)) == set()

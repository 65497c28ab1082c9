import json

from playwright.sync_api import expect


def turns(screen):
    return screen.find(".turn-list textarea")


def test_an_answer_becomes_a_turn_and_is_edited_at_a_token(screen, site):
    expect(turns(screen)).to_have_count(0)
    screen.generate("The cat", 6)
    first = json.loads(screen.export("Save the trace"))["text"]
    screen.button("Reply").dblclick()
    screen.settle()
    expect(screen.labelled("Prompt")).to_be_focused()
    screen.page.keyboard.type("And then?")
    screen.press("Options")
    screen.press("+ Add a prefill")
    screen.page.keyboard.type("It")
    screen.reload()
    screen.press("Generate")
    expected = [
        ("user", "The cat"),
        ("assistant", first),
        ("user", "And then?"),
        ("assistant", "It"),
    ]
    recipe = json.loads(screen.export("Save the trace"))["recipe"]
    assert [(each["role"], each["content"]) for each in recipe["messages"]] == expected

    before = screen.ids()
    screen.tokens.nth(2).click()
    screen.press("Edit")
    screen.page.keyboard.type(" the sky\n")
    screen.settle()
    given = site.engine.spec(recipe["model"]).vocabulary.encode(" the sky")
    assert screen.ids()[:4] == before[:2] + given
    expect(screen.find(".tok.forced")).to_have_count(2)


def test_turns_are_added_removed_and_brought_back(screen):
    screen.press("Options")
    for text in ("one", "two", "three"):
        screen.press("+ Add a turn")
        screen.page.keyboard.type(text)
    expect(screen.labelled("Role of turn 2")).to_have_value('"assistant"')
    screen.press("Show the prompt as the model reads it")
    expect(screen.panel("prompt-tokens")).to_contain_text("two<|im_end|>")
    screen.button("Remove turn 1").dblclick()
    screen.settle()
    assert [each.input_value() for each in turns(screen).all()] == ["two", "three"]
    screen.find(".examples summary").filter(has_text="Examples").click()
    screen.press("A story: many good next words")
    expect(turns(screen).filter(visible=True)).to_have_count(0)
    screen.press("Undo")
    assert [each.input_value() for each in turns(screen).all()] == ["two", "three"]

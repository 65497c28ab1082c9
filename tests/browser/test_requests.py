import json

from playwright.sync_api import expect

REQUEST = """client.chat.completions.create(
    model="big",
    messages=[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"},
              {"role": "user", "content": "The cat?"}],
    temperature=0.5, max_tokens=6, extra_body={"top_k": 2},
)"""


def test_a_request_and_its_answer_are_debugged_and_a_fix_is_copied(screen):
    screen.press("Paste…")
    screen.page.keyboard.insert_text(REQUEST)
    screen.labelled("Its answer, if you have it").fill(" sat on the mat")
    expect(screen.panel("pasted")).to_contain_text("vLLM would run: Temperature 0.5 → Top-k 2")
    screen.reload()
    screen.press("Paste…")
    screen.button("Score its answer").dblclick()
    screen.settle()
    expect(screen.panel("pasted")).to_be_hidden()
    expect(screen.labelled("Turn 2")).to_have_value("Hello")
    expect(screen.panel("verdicts")).to_contain_text("Top-k removed it")
    screen.type("Top-k k", 384)
    expect(screen.panel("verdicts")).to_contain_text("could have written this text")

    screen.find(".export summary").click()
    screen.press("The settings, as a request…")
    screen.press("Request body")
    screen.page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text }")
    screen.button("Copy").click()
    expect(screen.button("Copied")).to_have_count(1)
    body = json.loads(screen.page.evaluate("window.copied"))
    assert (body["top_k"], len(body["messages"]), body["max_tokens"]) == (384, 3, 6)

    screen.press("Undo")
    screen.press("Undo")
    screen.press("Undo")
    expect(screen.labelled("Turn 2")).to_be_hidden()

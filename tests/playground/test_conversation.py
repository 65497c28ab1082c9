"""A conversation on the page: typed, continued, edited and shared."""

import datetime
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import Engine, Recipe
from playground.server.page import Page
from playground.sharing.links import Link
from playground.ui.settings import recipe_fields, typed_fields
from tests import tiny
from tests.playground.visitor import Visitor, text_of, with_link


def turn(role, content):
    return {"role": role, "content": content}


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "role": st.sampled_from(["system", "user", "assistant", "tool"]),
                "content": st.sampled_from(["", " ", "a", "b\n"]),
            },
            optional={"name": st.just("n")},
        ),
        min_size=1,
        max_size=4,
    ).filter(lambda messages: any(each["content"].strip() for each in messages))
)
def test_any_conversation_goes_into_the_pages_boxes_and_comes_back(messages):
    recipe = Recipe(messages=messages, tools=[{"name": "é"}], thinking=True, date="2025-01-02")
    again = Recipe(**recipe_fields(json.loads(json.dumps(typed_fields(recipe)))))
    assert again.replace(messages=again.conversation) == recipe


def test_the_page_starts_with_one_prompt_box_and_thinking_off(visit):
    guest = visit()
    assert (guest.drawn()["turns"], guest.job("generate")) == ("", [])
    assert (guest.trace.recipe.messages, guest.trace.recipe.thinking) == ((), False)


@pytest.mark.parametrize("tab", ["sample", "beam", "constrain", "speculate"])
def test_an_answer_is_continued_as_a_conversation(visit, tab):
    guest = visit(tab, system="Be kind.", prefill="A")
    assert guest.job("generate") == []
    answer = guest.trace.text
    guest.click("ending", "Reply")
    assert (guest.recipe["prompt"], guest.recipe["prefill"]) == ("", None)
    guest.recipe["prompt"] = "And then?"
    assert guest.page.scene_of(guest.state).outdated
    assert guest.job("generate") == []
    assert guest.trace.recipe.conversation == [
        turn("system", "Be kind."),
        turn("user", "The cat"),
        turn("assistant", f"A{answer}"),
        turn("user", "And then?"),
    ]
    assert not guest.page.scene_of(guest.state).outdated


def test_a_question_that_was_typed_ahead_outlasts_reply(visit):
    guest = visit()
    guest.job("generate")
    guest.recipe["prompt"] = "And then?"
    guest.click("ending", "Reply")
    assert (guest.recipe["prompt"], guest.recipe["messages"][0]) == (
        "And then?",
        turn("user", "The cat"),
    )


def test_reply_is_not_offered_where_it_would_overwrite_an_edited_turn(visit):
    guest = visit(messages=[turn("user", "Hi"), turn("assistant", "Hello")])
    guest.job("generate")
    assert "Reply" in guest.panel("ending")
    guest.recipe["messages"][0]["content"] = "Good day"
    assert "Reply" not in guest.panel("ending")


def test_an_answer_is_edited_at_a_token(visit, page):
    guest = visit(messages=[turn("user", "Hi"), turn("assistant", "Hello")])
    guest.job("generate")
    before = guest.trace
    guest.ui.update(cursor=2, edit=" sky is blue")
    assert guest.job("edit") == []
    given = page.engine.spec(before.recipe.model).vocabulary.encode(" sky is blue")
    expected = before.recipe.replace(prefix=before.tokens[:2] + given, max_tokens=8)
    assert guest.trace.tokens == page.engine.run(expected).tokens
    assert (guest.runs[0].forced, len(guest.ui["branches"])) == ({2, 3, 4}, 3)
    guest.ui["edit"] = ""
    assert "Type the text" in guest.job("edit")[0][1]


def test_a_link_holds_the_day_that_the_template_printed(tmp_path):
    folder = tiny.save(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ strftime_now('%d %B') }}" + tiny.TEMPLATE)
    guest = Visitor(Page(Engine("cpu", models=[folder]), [folder]), "sample")
    guest.recipe.update({"prompt": "The cat", "max_tokens": 2})
    assert (guest.recipe["date"], guest.job("generate")) == (None, [])
    link = Link.decoded(guest.export("link")["link"])
    assert f'"date":"{datetime.date.today()}"' in link.model_dump_json()


def test_a_link_holds_the_whole_conversation(visit, host):
    call = {**turn("assistant", None), "tool_calls": [{"id": "<b>"}]}
    fields = {
        "messages": [turn("user", "Hi"), call, turn("tool", "7")],
        "prefill": "It is",
        "tools": '[{"name": "sum"}]',
        "thinking": True,
        "date": "2025-01-02",
    }
    guest = visit(**fields)
    assert guest.job("generate") == []
    other = with_link(host(), guest.export("link")["link"])
    assert (other.trace.recipe, other.trace.tokens) == (guest.trace.recipe, guest.trace.tokens)
    assert other.page.scene_of(other.state).page_recipe() == guest.trace.recipe
    assert (other.recipe["prompt"], other.recipe["prefill"]) == ("The cat", "It is")
    assert '"id": "<b>"' in text_of(other.panel("turns"))
    assert "ignores the tools" in text_of(other.panel("remarks"))


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({"tools": "[{"}, "tools", "not valid JSON at line 1"),
        ({"tools": "{}"}, "tools", "square brackets"),
        ({"date": "1/2/2025"}, "date", "valid date"),
        ({"prefill": "A", "chat": False}, "messages", "needs a chat template"),
    ],
)
def test_a_bad_field_is_named(visit, fields, field, said):
    ((place, message),) = visit(**fields).job("generate")
    assert (place, said in message) == (field, True)

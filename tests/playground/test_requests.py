"""An engineer's journey: paste a request and its answer, find the fault, and copy a fix out."""

import json

import pytest

from engine import Recipe, read_settings
from engine.interop import ENGINES
from tests.playground.visitor import Elements, text_of

MESSAGES = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "The cat?"},
    {"role": "assistant", "content": "It"},
]
REQUEST = {
    "messages": MESSAGES,
    "temperature": 0.5,
    "top_k": 3,
    "stop": ["zz"],
    "seed": 5,
    "max_tokens": 7,
    "structured_outputs": {"regex": "[a-z ]+"},
}


def paste(guest, request, **more):
    text = request if isinstance(request, str) else json.dumps(request)
    guest.recipe["exchange"].update(request=text, **more)
    return guest


def exported(guest):
    return next(each for each in Elements(guest.panel("exported")).found if each["tag"] == "pre")


@pytest.mark.parametrize("tab", ["sample", "compare", "score"])
def test_a_request_is_brought_whole_from_any_tab(visit, tiny_model, tab):
    guest = paste(visit(tab, system="Old", tools='[{"a": 1}]'), REQUEST)
    assert "5 messages with a prefill" in text_of(guest.panel("pasted"))
    guest.click("pasted", "Use in Constrain")
    expected = Recipe(model=tiny_model, **read_settings(json.dumps(REQUEST)).fields)
    assert (guest.tab, guest.trace.recipe) == ("constrain", expected)
    assert guest.trace.recipe.conversation == MESSAGES


def test_an_empty_list_of_tool_calls_is_no_tool_call(visit):
    echoed = [MESSAGES[1], {**MESSAGES[2], "tool_calls": []}, MESSAGES[3]]
    guest = paste(visit(), {"messages": echoed, "max_tokens": 2})
    guest.click("pasted", "Use in Sample")
    assert guest.trace.recipe.conversation == MESSAGES[1:4]


def test_settings_by_themselves_leave_the_prompt_alone_and_greedy_stays_greedy(visit):
    guest = paste(visit(stop=["x"]), '{"do_sample": false, "repetition_penalty": 1.2}')
    guest.click("pasted", "Use in Sample")
    ran = guest.trace.recipe
    assert (ran.prompt, ran.stop, ran.strategy.type) == ("The cat", ("x",), "greedy")
    assert [stage.label for stage in ran.chain] == ["Penalties 1.2"]


def test_an_answer_is_scored_and_a_fix_is_copied_out(visit):
    response = {"object": "chat.completion", "choices": [{"message": {"content": " sat on"}}]}
    guest = paste(visit(), REQUEST, answer=json.dumps(response))
    guest.click("pasted", "Score its answer")
    assert (guest.tab, guest.trace.text, guest.trace.verdict.cause) == ("score", " sat on", "top_k")
    guest.recipe["chain"].pop()
    assert "could have written this text" in text_of(guest.drawn()["verdicts"])
    guest.click("exported", "Request body")
    body = json.loads(exported(guest)["text"])
    kept = {key: value for key, value in REQUEST.items() if key != "top_k"}
    assert {key: body[key] for key in kept} == kept
    assert body.get("top_k", 0) <= 0


def test_a_length_that_the_request_does_not_set_is_named_on_both_cards(visit):
    guest = paste(visit(max_tokens=5), {"messages": MESSAGES[1:2], "temperature": 0.5})
    assert "It sets no length, so it gets 64 tokens" in text_of(guest.panel("pasted"))
    guest.click("pasted", "Add to Compare")
    assert "cut off after 64 tokens" in text_of(guest.panel("exported"))


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ({"content": None, "tool_calls": [{"id": "1"}]}, "holds no text"),
        ({"content": "Yes", "reasoning_content": "Hmm"}, "took reasoning or a tool call out"),
    ],
)
def test_what_a_response_keeps_apart_from_its_text_is_named(visit, message, said):
    response = {"object": "chat.completion", "choices": [{"message": message}]}
    assert said in text_of(paste(visit(), REQUEST, answer=json.dumps(response)).panel("pasted"))


def test_the_assumed_engine_is_explained_and_can_be_changed(visit):
    guest = paste(visit(), "- Temperature: 0.6\n- Top_P: 0.9\n- skew: 1")
    said = Elements(guest.panel("pasted")).found
    assert "vLLM would run: Temperature 0.6 → Top-p 0.9" in said[0]["text"]
    assert any(each.get("class") == "warning" and "skew" in each["text"] for each in said)
    assert "choose the engine above" in text_of(guest.panel("pasted"))
    guest.recipe["exchange"]["read_as"] = "llama.cpp"
    assert "Top-k 40 → Top-p 0.9 → Min-p 0.05 → Temperature 0.6" in text_of(guest.panel("pasted"))
    assert "No setting was recognised" in text_of(paste(guest, "Hello there").panel("pasted"))


def test_engines_that_agree_share_a_lane(visit):
    guest = paste(visit(), "llama-cli --temp 2 --top-k 5 --top-p 0.5 --min-p 0")
    guest.click("pasted", "under each engine's order")
    assert guest.ui["names"][0].startswith("llama.cpp, Ollama")
    chains = [run.trace.recipe.chain for run in guest.runs]
    assert len(set(chains)) == len(chains) == 6


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("tab", ["sample", "compare", "beam", "speculate", "learn"])
def test_every_tab_writes_its_settings_for_every_engine(visit, tab, engine):
    guest = visit(tab)
    guest.recipe["exchange"]["write_for"] = engine
    question = guest.page.scene_of(guest.state).request().question
    assert read_settings(exported(guest)["text"], engine).fields["prompt"] == question

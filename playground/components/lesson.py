"""A lesson's words: its question, and the reasons that follow an answer."""

from collections.abc import Mapping

from markupsafe import Markup

from playground.components import controls
from playground.lessons import Lesson
from playground.markup import Action, join, put, tag

SKIPPED = -1  # a guess


def question(lesson: Lesson, number: int, guess: int | None) -> Markup:
    def option(index: int, words: str) -> Markup:
        right = index == lesson.answer
        mark = "" if guess is None else "right" if right else "wrong" * (index == guess)
        sign = {"right": "✓ ", "wrong": "✕ "}.get(mark, "")
        return controls.button(
            sign + words, put(guess=index), cls=mark or None, data_key=f"guess-{index}"
        )

    skip = controls.button(
        "Just show me", put(guess=SKIPPED), cls="link", data_key=f"guess-{lesson.answer}"
    )
    verdict = {lesson.answer: "Right.", SKIPPED: ""}.get(guess or 0, "Not this time: see below.")
    return join(
        tag("h2", f"{number}. {lesson.title}", tabindex=-1, data_key="question"),
        tag("p", lesson.question, cls="question"),
        tag(
            "div",
            [option(*each) for each in enumerate(lesson.options)],
            skip if guess is None else tag("span", verdict, cls="help"),
            cls="guesses",
            role="group",
            aria_label="Your prediction",
        ),
    )


def cases(actions: Mapping[str, Action]) -> Markup:
    buttons = [
        controls.button(name, action, data_pressed=["ui.case", index], data_key=f"case-{index}")
        for index, (name, action) in enumerate(actions.items())
    ]
    return (
        tag("div", buttons, cls="chooser", role="group", aria_label="Case")
        if len(buttons) > 1
        else join()
    )


def reasons(lesson: Lesson, onward: Markup) -> Markup:
    return join(
        tag("h2", "Why"),
        [tag("p", paragraph) for paragraph in lesson.why.strip().split("\n\n")],
        tag("p", lesson.formula.strip(), cls="formula"),
        [tag("p", tag("cite", paper), cls="help") for paper in lesson.papers],
        onward,
    )

"""A lesson's words: its question, its cases, and the reasons that follow an answer."""

from markupsafe import Markup

from playground.features.learn.lessons import lessons
from playground.features.learn.scene import BLACKBOARD, LearnScene, LearnState, entering
from playground.ui import controls, strip
from playground.ui.actions import Focus, Reveal, Set
from playground.ui.cards import card
from playground.ui.markup import join, tag

SKIPPED = -1  # a guess


def _enter(id: str) -> Set:
    return LearnState.put(**entering(id), guess=None)


def contents() -> Markup:
    titles = {id: (str(n), each.title) for n, (id, each) in enumerate(lessons().items(), 1)}
    rows = [
        controls.button(
            [tag("b", mark), tag("span", title)],
            _enter(id),
            data_pressed=[LearnState.at("lesson"), id],
        )
        for id, (mark, title) in {**titles, BLACKBOARD: ("✎", "Blackboard")}.items()
    ]
    return card(
        tag("div", rows, cls="contents", data_centres=True, role="group", aria_label="Lessons")
    )


def question(scene: LearnScene) -> Markup:
    lesson, guess = scene.lesson, scene.ui.guess

    def option(index: int, words: str) -> Markup:
        cls, sign = None, ""
        if guess is not None and index == lesson.answer:
            cls, sign = "right", "✓ "
        elif index == guess:
            cls, sign = "wrong", "✕ "
        choose = LearnState.put(guess=index)
        return controls.button(sign + words, choose, cls=cls, data_key=f"guess-{index}")

    if guess is None:
        skip = LearnState.put(guess=SKIPPED), Focus(f"guess-{lesson.answer}")
        last = controls.button("Just show me", *skip, cls="link")
    else:
        verdict = {lesson.answer: "Right.", SKIPPED: ""}.get(guess, "Not this time: see below.")
        last = tag("span", verdict, cls="help")
    number = list(lessons()).index(lesson.id) + 1
    options = [option(index, words) for index, words in enumerate(lesson.options)]
    return join(
        tag("h2", f"{number}. {lesson.title}", tabindex=-1, data_key=f"question-{lesson.id}"),
        tag("p", lesson.question, cls="question"),
        tag("div", options, last, cls="guesses", role="group", aria_label="Your prediction"),
    )


def cases(scene: LearnScene) -> Markup | None:
    buttons = [
        controls.button(
            case.name,
            LearnState.put(**entering(scene.lesson.id, index)),
            data_pressed=[LearnState.at("case"), index],
            data_key=f"case-{index}",
        )
        for index, case in enumerate(scene.lesson.cases)
    ]
    chooser = tag("div", buttons, cls="chooser", role="group", aria_label="Case")
    return chooser if len(buttons) > 1 else None


def opener(scene: LearnScene) -> Markup:
    case = scene.case
    figures = [name for name in case.panels if name in case.home.exhibits().figures]
    actions = [*scene.opener(), Reveal((figures or case.panels)[0])]
    return join(strip.badge(scene.run), controls.button(f"Open in {case.home.title}", *actions))


def inputs(scene: LearnScene) -> Markup:
    prompt = tag("bdi", scene.run.trace.recipe.prompt)
    return join(tag("p", tag("b", "Prompt: "), prompt, cls="asked"), tag("p", scene.case.says))


def reasons(scene: LearnScene) -> Markup:
    lesson, order = scene.lesson, [*lessons(), BLACKBOARD]
    after = order[order.index(lesson.id) + 1]
    if after == BLACKBOARD:
        onward = controls.button("Next: the blackboard", _enter(after), Reveal("board"))
    else:
        arrive = Focus(f"question-{after}"), Reveal("question")
        onward = controls.button(f"Next: {lessons()[after].title}", _enter(after), *arrive)
    return join(
        tag("h2", "Why"),
        [tag("p", paragraph) for paragraph in lesson.why.strip().split("\n\n")],
        tag("p", lesson.formula.strip(), cls="formula"),
        [tag("p", tag("cite", paper), cls="help") for paper in lesson.papers],
        onward,
    )

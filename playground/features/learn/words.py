"""A lesson's words: its question, its cases, and the reasons that follow an answer."""

import json
import re

from markupsafe import Markup

from engine import Recipe
from playground.features.learn.course import BLACKBOARD, lessons
from playground.features.learn.lessons import Case, Figures
from playground.features.learn.scene import LearnScene, LearnState, entering
from playground.ui import controls, strip
from playground.ui.actions import Focus, Reveal, Set
from playground.ui.cards import card, note, table
from playground.ui.markup import join, tag

SKIPPED = -1  # a guess
_WRONG = "Not this time. The reason is under the picture."
_RULES = {  # the fields of a constraint that say what it allows
    "pattern": "Pattern",
    "schema": "Schema",
    "options": "Allowed answers",
    "text": "Grammar",
    "words": "Banned words",
}


def enter(id: str) -> Set:
    return LearnState.put(**entering(id), guess=None)


def _paragraphs(text: str) -> list[Markup]:
    return [tag("p", paragraph) for paragraph in re.split(r"\n\s*\n", text.strip()) if paragraph]


def _main_panel(case: Case) -> str:
    figures = [name for name in case.panels if name in case.home.exhibits().figures]
    return (figures or case.panels)[0]


def contents(with_blackboard: bool = True) -> Markup:
    """A list in groups. Where room is short it is folded into a menu with the same entries."""
    groups: dict[str, list[tuple[str, str, str]]] = {}
    for number, lesson in enumerate(lessons().values(), 1):
        groups.setdefault(lesson.group, []).append((lesson.id, str(number), lesson.title))
    if with_blackboard:
        groups.setdefault("On your own", []).append((BLACKBOARD, "✎", "Blackboard"))

    def row(id: str, mark: str, title: str) -> Markup:
        label, shown = [tag("b", mark), tag("span", title)], [LearnState.at("lesson"), id]
        return controls.button(label, enter(id), data_pressed=shown)

    rows = [[tag("h2", name), [row(*each) for each in group]] for name, group in groups.items()]
    listed = tag("div", rows, cls="contents", role="group", aria_label="Lessons")
    folded = tag("details", tag("summary", "All lessons ▾"), listed, cls="menu")
    return join(card(listed, cls="lesson-list"), tag("div", folded, cls="lesson-menu"))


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
        show = Reveal(_main_panel(scene.case), only_if_unseen=True)
        last = controls.button("Just show me", *skip, show, cls="link")
    else:
        verdict = {lesson.answer: "Right.", SKIPPED: ""}.get(guess, _WRONG)
        go_on = Reveal(_main_panel(scene.case))
        last = join(
            tag("span", verdict, cls="help"),
            controls.button("See the picture ↓", go_on, cls="link to-picture"),
        )
    number = list(lessons()).index(lesson.id) + 1
    options = [option(index, words) for index, words in enumerate(lesson.options)]
    return join(
        tag("h2", f"{number}. {lesson.title}", tabindex=-1, data_key=f"question-{lesson.id}"),
        tag("div", _paragraphs(lesson.idea), cls="idea"),
        tag("p", tag("b", "Predict: "), lesson.question, cls="question"),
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
    actions = [*scene.opener(), Reveal(_main_panel(case))]
    return join(strip.badge(scene.run), controls.button(f"Open in {case.home.title}", *actions))


def inputs(scene: LearnScene) -> Markup:
    """All that the model was given, and then what to look for."""
    recipes = [run.trace.recipe for run in scene.runs]
    given = dict.fromkeys(pair for recipe in recipes for pair in _given(recipe))
    lines = [tag("p", tag("b", f"{name}: "), tag("bdi", text), cls="asked") for name, text in given]
    lacks_sliders = scene.offline and scene.case.logits
    sliders = note("The sliders of this case are only in the full playground.")
    return join(lines, tag("p", scene.case.says), sliders if lacks_sliders else None)


def _given(recipe: Recipe) -> list[tuple[str, str]]:
    found = [("Prompt", recipe.prompt)] if recipe.prompt else []
    if isinstance(negative := getattr(recipe.strategy, "negative", None), str):
        found.append(("Negative prompt", negative))
    rule = recipe.model_dump(mode="json")["constraint"] or {}
    for field, name in _RULES.items():
        if value := rule.get(field):
            is_text = isinstance(value, str)
            found.append((name, value if is_text else json.dumps(value, ensure_ascii=False)))
    return found


def _table(figures: Figures) -> Markup:
    return join(
        tag("div", table(figures.columns, figures.rows), cls="scrolls", tabindex=0),
        note(figures.note),
    )


def reasons(scene: LearnScene) -> Markup:
    lesson, order = scene.lesson, [*lessons(), BLACKBOARD]
    after = order[order.index(lesson.id) + 1]
    if after == BLACKBOARD:
        board = controls.button("Next: the blackboard", enter(after), Reveal("board"))
        onward = None if scene.offline else board
    else:
        arrive = Focus(f"question-{after}"), Reveal("question")
        onward = controls.button(f"Next: {lessons()[after].title}", enter(after), *arrive)
    key = [join(tag("dt", symbol), tag("dd", meaning)) for symbol, meaning in lesson.key.items()]
    return join(
        tag("h2", "Why"),
        _paragraphs(lesson.why),
        lesson.table and _table(lesson.table),
        tag("p", lesson.formula.strip(), cls="formula") if lesson.formula else None,
        tag("dl", key, cls="symbols") if key else None,
        [tag("p", tag("cite", paper), cls="help") for paper in lesson.papers],
        onward,
    )

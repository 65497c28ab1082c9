"""The learner's own text: its tokens, and the probabilities of the token that comes next."""

from markupsafe import Markup

from engine import DecodingError, Recipe
from engine.samplers import percent
from engine.vocabulary import Piece
from playground.features.learn.scene import LearnScene, LearnState, Prediction
from playground.runs.task import Task
from playground.ui import controls, labels
from playground.ui.actions import Job
from playground.ui.cards import bar, card, count, heading, note, stale_mark, token
from playground.ui.markup import join, problem, slot, tag

JOB = "predict"
_LONGEST = 500  # characters, since the result is kept in the page's state and in links
_ROWS = 8


def layout() -> Markup:
    return card(slot("own-form"), slot("own-result", aria_live="polite"), cls="own-text")


def predict(task: Task, scene: LearnScene) -> None:
    text = scene.ui.own_text
    if not text.strip():
        raise DecodingError("Type the beginning of a sentence first.", "own_text")
    if len(text) > _LONGEST:
        raise DecodingError(
            f"This lesson reads up to {_LONGEST} characters, and the text has {len(text):,}. "
            "The Sample tab takes longer ones.",
            "own_text",
        )
    model = str(scene.recipe.get("model"))
    recipe = Recipe(model=model, prompt=text, chat=False, max_tokens=1, seed=0)
    with task.start(recipe) as stream:
        trace = stream.finish()
    if not trace.choices:  # it was stopped
        return
    table, vocabulary = trace.choices[0].table, task.engine.spec(model).vocabulary
    assert table is not None
    rows = sorted(zip(table.tokens, table.columns[0].probs, strict=True), key=lambda row: -row[1])
    prediction = Prediction(
        model=model,
        text=text,
        tokens=tuple((id, vocabulary.piece(id)) for id in task.engine.plan(recipe).prompt),
        likeliest=tuple((vocabulary.piece(id), prob) for id, prob in rows[:_ROWS]),
        vocabulary_size=len(vocabulary.data),
    )
    task.show(scene.ui.put(prediction=prediction))


def form(scene: LearnScene) -> Markup | None:
    if not scene.lesson.own_text:
        return None
    box = controls.area(
        LearnState.at("own_text"), aria_label="Your text", dir="auto", data_enter=[Job(JOB)]
    )
    return join(
        heading("Try a text of your own"),
        tag("div", box, controls.button("Predict the next token", Job(JOB)), cls="own-form"),
        problem("own_text"),
        controls.job_status(JOB),
    )


def result(scene: LearnScene) -> Markup | None:
    if not scene.lesson.own_text:
        return None
    if (found := scene.ui.prediction) is None:
        return note("Type the beginning of a sentence. This part runs the model.")
    chips = [
        tag("bdi", piece.label, title=labels.describe(id, piece)) for id, piece in found.tokens
    ]
    rest = max(0.0, 1 - sum(prob for _, prob in found.likeliest))
    others = count(max(0, found.vocabulary_size - len(found.likeliest)), "other token")
    is_stale = (found.text, found.model) != (scene.ui.own_text, scene.recipe.get("model"))
    has_space = found.text.endswith(" ")
    return join(
        stale_mark(is_stale, "Predict again."),
        note(
            f"{labels.short_name(found.model)} reads your {count(len(found.text), 'character')} "
            f"as {count(len(found.tokens), 'token')}. A · is a space."
        ),
        tag("div", chips, cls="chips", tabindex=0, role="group", aria_label="Your text's tokens"),
        note("These are the likeliest next tokens. Click one to add it, and to predict again."),
        [_row(_adder(found, piece), prob, "verify") for piece, prob in found.likeliest],
        _row(tag("span", others), rest, "rest"),
        note("Your text ends with a space, which a model expects at the start of the next token.")
        if has_space
        else None,
    )


def _row(name: Markup, prob: float, colour: str) -> Markup:
    return tag("div", name, bar(prob, colour), tag("span", percent(prob)), cls="meter")


def _adder(found: Prediction, piece: Piece) -> Markup:
    """An end token, or a part of a character, cannot be typed into the box."""
    text = piece.data.decode(errors="ignore")
    if piece.special or text.encode() != piece.data:
        return token(piece)
    longer = LearnState.put(own_text=found.text + text)
    return controls.button(token(piece), longer, Job(JOB), cls="link")

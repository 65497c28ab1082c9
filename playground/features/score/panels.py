"""The scored text with its figures, the verdict, and the least likely tokens."""

import math

from markupsafe import Markup

from engine import Choice, Verdict
from engine.samplers import percent
from engine.studies import RANK_LABELS, Likelihood, rank_bin
from playground.features.score.scene import ScoreScene
from playground.features.score.verdicts import Judgement
from playground.runs.run import StoredRun
from playground.ui import controls, labels, strip
from playground.ui.actions import Job, Reveal
from playground.ui.cards import bar, count, note, stale_mark, table, token
from playground.ui.markup import Child, join, tag
from playground.ui.state import CURSOR, FACTS, go_to

_CONTEXT_BYTES = 40  # of the text before a token, in the list of the least likely


def _likelihood(run: StoredRun) -> Likelihood:
    return Likelihood.of(run.trace)


def _model_name(scene: ScoreScene, run: StoredRun) -> str:
    names = labels.model_names(list({each.trace.recipe.model for each in scene.runs}))
    return names[run.trace.recipe.model]


def _probability(choice: Choice) -> str:
    return percent(0 if choice.logprob is None else math.exp(choice.logprob))


def _standing(choice: Choice) -> str:
    bits = strip.surprise_bits(choice)
    return f"{_probability(choice)} from the model: {bits:.1f} bits, at rank {choice.rank:,}"


def _rank_shade(bin_number: int) -> str:
    return strip.shade(bin_number / (len(RANK_LABELS) - 1))


def texts(scene: ScoreScene) -> Markup:
    return join(
        tag("div", _figures(scene, run), _strip(scene, run), _histogram(scene, run), cls="scored")
        for run in scene.runs
    )


def _figures(scene: ScoreScene, run: StoredRun) -> Markup:
    found = run.derived(_likelihood)
    parts: list[Child] = [
        tag("b", _model_name(scene, run)),
        tag(
            "span",
            "perplexity ",
            tag("b", f"{found.perplexity:,.1f}"),
            title="The model was as unsure as if it had chosen among this many equal tokens.",
        ),
        tag("span", f"{found.bits:,.0f} bits in {count(found.tokens, 'token')}"),
    ]
    if found.bits_per_byte is not None:
        about = "Unlike perplexity, it can be compared between models with different tokenizers."
        parts.append(tag("span", f"{found.bits_per_byte:.2f} bits a byte", title=about))
    return tag("p", parts, cls="figures")


def _strip(scene: ScoreScene, run: StoredRun) -> Markup:
    spans = []
    for cursor, choice in enumerate(run.choices, scene.start_of(run)):
        assert choice.token is not None
        shade = strip.surprise_shade(choice)
        if scene.ui.colour == "rank":
            shade = _rank_shade(rank_bin(choice.rank or 1))
        marks = {"current": [CURSOR, cursor], "impossible": [FACTS / "marked" / str(cursor)]}
        attributes = {"style": shade, "data_action": [go_to(cursor)], "data_class": marks}
        piece = run.piece(choice.token)
        spans.append(strip.token_span(choice.token, piece, "", _standing(choice), **attributes))
    label = f"The text, as {_model_name(scene, run)} reads it"
    return tag(
        "div", spans, cls="strip still", tabindex=0, role="group", aria_label=label, dir="auto"
    )


def _histogram(scene: ScoreScene, run: StoredRun) -> Markup:
    """Its labels are a key to the text's colours only while those stand for ranks."""
    is_key = scene.ui.colour == "rank"
    found = run.derived(_likelihood)
    rows = [
        tag(
            "div",
            tag("span", label, style=_rank_shade(number) if is_key else None),
            bar(n / found.tokens),
            tag("span", f"{n:,}"),
            cls="meter",
        )
        for number, (label, n) in enumerate(zip(RANK_LABELS, found.ranks, strict=True))
    ]
    title = tag("p", "Tokens by their rank", cls="help")
    return tag("div", title, rows, cls="ranks", role="group", aria_label="Histogram of ranks")


def verdicts(scene: ScoreScene) -> Markup | None:
    if not all(run.trace.finish for run in scene.runs):
        return None
    pairs = zip(scene.runs, scene.judgements, strict=True)
    stopped = [
        f"△ Scoring was stopped after {count(len(run.choices), 'token')}, so the figures and the "
        "verdict leave out the rest of the text."
        for run in scene.runs
        if run.trace.finish == "cancelled"
    ]
    return join(
        [tag("p", said, cls="verdict warning") for said in stopped[:1]],
        [_verdict(scene, run, judgement) for run, judgement in pairs],
    )


def _verdict(scene: ScoreScene, run: StoredRun, judgement: Judgement) -> Markup:
    verdict, judged, total = judgement.verdict, judgement.judged, len(run.choices)
    name = tag("b", f"{_model_name(scene, run)}: ") if len(scene.runs) > 1 else None
    if verdict.position is not None and verdict.position <= judged and judged:
        show = go_to(scene.start_of(run) + verdict.position), Reveal("stages")
        others = count(len(verdict.impossible) - 1, "later token")
        among = f" among the first {judged:,}" if judged < total else ""
        return tag(
            "p",
            name,
            tag("b", "✕ "),
            labels.readable(verdict.message),
            f" Also impossible{among}: {others}." if len(verdict.impossible) > 1 else None,
            controls.button("Show it", *show, cls="link"),
            cls="verdict impossible",
        )
    if judged == total and run.trace.finish != "cancelled":
        sign, cls = ("△ ", "impossible") if verdict.unfinished else ("✓ ", "possible")
        return tag("p", name, tag("b", sign), verdict.message, cls=f"verdict {cls}")
    said = f"These settings could have written the first {count(judged, 'token')}."
    if judgement.awaits_logits:
        said = "These settings are judged once the model has read the text again."
    again = controls.button("Judge the whole text", Job("rerun"), cls="link")
    return tag("p", name, said, None if scene.offline else again, cls="verdict")


def stale(scene: ScoreScene) -> Markup | None:
    return stale_mark(scene.outdated, "Score the text again.")


def remarks(scene: ScoreScene) -> Markup:
    trace = scene.runs[0].trace
    # What was said of the run's own strategy and constraint may be untrue of the page's.
    outdated = [*trace.recipe.strategy.warnings]
    if scene.settings.constraint != trace.recipe.constraint:
        outdated += [each for each in trace.warnings if each.startswith("The output is")]
    kept = (each for run in scene.runs for each in run.trace.warnings if each not in outdated)
    said = [*dict.fromkeys(kept), *scene.settings.strategy.warnings]
    if not trace.recipe.has_prompt:
        start = "".join(trace.pieces[token].label for token in trace.prompt_tokens)
        said.append(f"With no prompt, the text is read after the token {start}.")
    elif isinstance(limit := scene.recipe.get("max_tokens"), int) and limit < len(trace.tokens):
        said.append(f"The verdict leaves aside the length limit of {count(limit, 'token')}.")
    said += _read_without_template(scene)
    if isinstance(trace.recipe.strategy.given_text, str):
        said.append(Verdict.OTHER_SPLITS)
    return join(strip.as_read(scene.runs[0]), note(" ".join(said)) if said else None)


def _read_without_template(scene: ScoreScene) -> list[str]:
    """A base model beside a chat model gets another context, which their figures do not show."""
    recipe = scene.runs[0].trace.recipe
    specs = [scene.host.engine.registry.loaded_spec(run.trace.recipe.model) for run in scene.runs]
    raw = [spec.name for spec in specs if spec and not spec.has_template]
    if not (recipe.chat and recipe.has_prompt and len(raw) == 1 and len(specs) == 2):
        return []
    return [
        f"{labels.short_name(raw[0])} has no chat template, so it reads the text straight after "
        "the bare prompt. To compare like with like, score the text without the prompt."
    ]


def place(scene: ScoreScene) -> Markup:
    model = f" in {_model_name(scene, scene.run)}" if len(scene.runs) > 1 else ""
    return join(f"Token {scene.cursor + 1:,} of {len(scene.run.choices):,}{model}")


def selected_token(scene: ScoreScene) -> Markup:
    choice, reason = scene.choice, ""
    assert choice.token is not None
    if scene.outcome is not None:
        reason = scene.explain(scene.outcome, choice.token)
    elif not scene.changed and (obstacle := scene.run.trace.obstacles.get(scene.cursor)):
        reason = obstacle.reason
    said = labels.readable(f" had {_standing(choice)}. {reason}")
    return tag("p", token(scene.run.piece(choice.token)), said)


def least_likely(scene: ScoreScene) -> Markup:
    return join(tag("div", _least_likely(scene, run)) for run in scene.runs)


def _least_likely(scene: ScoreScene, run: StoredRun) -> Markup:
    rows = []
    for position in run.derived(_likelihood).least_likely:
        choice, piece = run.choices[position], run.piece(run.trace.tokens[position])
        before = run.written(position)[-_CONTEXT_BYTES:].decode(errors="ignore")
        show = go_to(scene.start_of(run) + position), Reveal("selected-token")
        rows.append(
            [
                controls.button(f"Token {position + 1:,}", *show, cls="link"),
                tag("span", tag("bdi", " ".join(before.split()[-4:])), token(piece), cls="prose"),
                _probability(choice),
                f"{choice.rank:,}",
            ]
        )
    name = tag("b", _model_name(scene, run)) if len(scene.runs) > 1 else None
    return join(name, table(["place", "token, after its words", "probability", "rank"], rows))

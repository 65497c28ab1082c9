"""Many runs at once: the samples of one lane with their vote, and a sweep."""

import base64

from markupsafe import Markup

from engine import Sweep, vote
from engine.extend import Stage, Strategy
from engine.options import Option
from engine.studies import DIVERSITY, EXTRACTORS, Samples
from engine.vocabulary import visible
from playground.components import controls, fields
from playground.components.cards import bar, card, heading, note
from playground.figures.canvas import Canvas, Figure, fitted
from playground.figures.tree import Box, Look, tree_figure
from playground.markup import chart, job, join, problem, slot, tag

LANES = "lanes"


def layout() -> Markup:
    kinds: list[tuple[str, str, type[Option]]] = [
        *((name, stage.title(), stage) for name, stage in Stage.registry.items()),
        *(("strategy", "Strategy", each) for each in Strategy.registry.values()),
    ]
    parameters = {
        f"{owner}.{name}": f"{title}: {name.replace('_', ' ')}"
        for owner, title, kind in kinds
        for name, schema in fields.parameters(kind).items()
        if schema.get("type") in ("number", "integer")
    }
    samples = card(
        heading(
            "Many samples of the selected lane",
            controls.select("ui.count", "Samples", {n: f"{n} samples" for n in (4, 8, 16)}),
            controls.select(
                "ui.answer", "The answer", {name: f"answer: {name}" for name in EXTRACTORS}
            ),
            controls.button("Draw samples", job("samples")),
        ),
        chart("samples", "Where the samples part"),
        slot("vote"),
    )
    sweep = card(
        heading("Sweep", controls.button("Run the sweep", job("sweep"))),
        tag(
            "div",
            controls.field(
                "ui.vary",
                "Vary",
                controls.select("ui.vary", "Vary", {LANES: "The lanes as they are", **parameters}),
            ),
            tag(
                "div",
                controls.field(
                    "ui.values", "Values, in the selected lane", controls.text("ui.values")
                ),
                data_class={"absent": ["ui.vary", LANES]},
            ),
            controls.field(
                "ui.seeds",
                "Seeds",
                controls.select("ui.seeds", "Seeds", {n: str(n) for n in (2, 4, 8, 16)}),
            ),
            controls.field(
                "ui.prompts", "More prompts, one a line", controls.area("ui.prompts", "lines")
            ),
            cls="sweep-fields",
        ),
        problem("sweep"),
        chart("sweep", "Likelihood against diversity"),
        slot("swept"),
    )
    return join(samples, sweep)


def samples_figure(canvas: Canvas, found: Samples) -> Figure:
    colours, boxes = canvas.colours, list[Box]()
    for branch in found.branches:
        share = len(branch.samples) / len(found.texts)
        look = Look(
            colours.kept if len(branch.samples) > 1 else colours.rest,
            colours.kept_wash if len(branch.samples) > 1 else colours.card,
            weight=1 + 6 * share,
        )
        lines = [
            fitted(branch.text[start : start + 60], 120)
            for start in range(0, min(600, len(branch.text)), 60)
        ]
        count = f"×{len(branch.samples)}" * (len(branch.samples) > 1)
        boxes.append(
            Box(
                branch.parent,
                visible(branch.text.encode()) or ("…" if boxes else "prompt"),
                count,
                count,
                look,
                "<br>".join(lines) or "prompt",
            )
        )
    return tree_figure(canvas, boxes, None, widest=420)


def votes(about: str, found: Samples, extractor: str) -> Markup:
    counted = vote(found.texts, extractor)
    rows = [
        tag(
            "div",
            tag("bdi", answer[:40], cls="token"),
            bar(number / len(found.texts), "verify"),
            tag("span", f"{number} of {len(found.texts)}"),
            cls="meter vote",
        )
        for answer, number in counted[:6]
    ]
    silent = len(found.texts) - sum(number for _, number in counted)
    tie = len(counted) > 1 and counted[0][1] == counted[1][1]
    result = (
        "No sample has such an answer."
        if not counted
        else "The vote is tied."
        if tie
        else f"The vote goes to “{counted[0][0][:80]}”."
    )
    return join(
        tag("b", result),
        rows,
        note(
            about,
            f" {silent} gave no answer." * bool(silent and counted),
            " Hover over a box for its text.",
        ),
    )


def swept(about: str, sweep: Sweep) -> Markup:
    data = base64.b64encode(sweep.csv().encode("utf-8-sig")).decode()
    total = len(sweep.settings) * len(sweep.prompts) * len(sweep.seeds)
    return join(
        note(
            f"{about} {len(sweep.rows):,} of {total:,} runs. Diversity: {DIVERSITY.lower()} "
            "The bars are 95% intervals, from resampling prompts and seeds."
        ),
        tag("a", "Download the CSV", href=f"data:text/csv;base64,{data}", download="sweep.csv"),
    )

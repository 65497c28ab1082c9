"""What a sweep found: its plot, its table, and its texts."""

from collections.abc import Sequence

from markupsafe import Markup

from engine.studies import AGAINST, MEASURES, METHOD, METRICS, Axes, Summary, measured, table_layout
from playground.features.base.panel import Panel
from playground.features.compare.figures import sweep_chart, sweep_labels
from playground.features.compare.state import CompareScene, CompareState, Swept
from playground.ui import controls
from playground.ui.actions import Download
from playground.ui.cards import note, table
from playground.ui.charts import Chart
from playground.ui.markup import Child, figure, join, slot, tag
from playground.ui.state import KEPT

at = CompareState.at


def layout() -> Markup:
    return join(
        slot("sweep-axes"),
        figure("sweep", "The settings of the sweep, as a plot"),
        slot("swept"),
        slot("sweep-texts"),
    )


def _axes(ui: CompareState, available: Sequence[str]) -> Axes:
    """The visitor's choice, as far as this sweep has measured it."""
    metric = ui.metric if ui.metric in available else None
    return Axes.among(available, metric, ui.cost if ui.cost in available else None)


def _axis_choices(scene: CompareScene) -> Markup | None:
    ui = scene.ui
    if ui.sweep is None or not (available := measured(ui.sweep.summaries)):
        return None
    axes = _axes(ui, available)

    def choices(label: str, field: str, names: Sequence[str], chosen: str) -> Markup:
        buttons = [
            controls.button(
                MEASURES[name].title,
                CompareState.put(**{field: name}),
                aria_pressed=str(name == chosen).lower(),
                title=MEASURES[name].definition,
            )
            for name in names
            if name in available
        ]
        return tag("div", label, buttons, cls="chooser", role="group", aria_label=label)

    return tag(
        "div",
        choices("Plot", "metric", METRICS, axes.metric),
        choices("against", "cost", AGAINST, axes.against),
        cls="sweep-axes",
    )


def _chart(scene: CompareScene) -> Chart | None:
    found = scene.ui.sweep
    if found is None or not (available := measured(found.summaries)):
        return None
    chart = sweep_chart(scene.canvas("sweep"), found.summaries, _axes(scene.ui, available))
    return chart.captioned(found.caption)


def _figures(scene: CompareScene) -> Markup:
    if (found := scene.ui.sweep) is None:
        return note("Measures each setting's quality and cost, over several prompts and seeds.")
    downloads = [controls.button("Download the CSV", Download(found.csv, "sweep.csv"), cls="link")]
    if found.summary_csv:
        summary = Download(found.summary_csv, "sweep-summary.csv")
        downloads.append(controls.button("Download the summary", summary, cls="link"))
    return join(
        _tables(found.summaries),
        note(found.about),
        tag("ul", [tag("li", remark) for remark in found.remarks], cls="note sweep-remarks"),
        tag("div", downloads, cls="tools"),
        _definitions(found),
    )


def _tables(summaries: Sequence[Summary]) -> Markup | None:
    if not measured(summaries):
        return None
    *others, last = table_layout(summaries)
    shown = [_table(summaries, names, with_counts=False) for names in others]
    return tag(
        "div",
        [*shown, _table(summaries, last, with_counts=True)],
        cls="sweep-tables",
        tabindex=0,
        role="group",
        aria_label="The settings of the sweep, in figures",
    )


def _table(summaries: Sequence[Summary], names: Sequence[str], with_counts: bool) -> Markup:
    rows: list[list[Child]] = []
    for each, label in zip(summaries, sweep_labels(summaries), strict=True):
        # A result that an earlier release stored has counted neither prompts nor cut-off texts.
        counts = [f"{each.runs:,}", f"{each.cut_off:,}" if each.prompts else "–"]
        figures = [[mean, tag("small", interval)] for mean, interval in map(each.written, names)]
        rows.append([label.full, *(counts if with_counts else ()), *figures])
    titles = [MEASURES[name].title for name in names]
    return table(["Setting", *(("Runs", "Cut off") if with_counts else ()), *titles], rows)


def _definitions(found: Swept) -> Markup | None:
    if not (names := measured(found.summaries)):
        return None
    items = [note(tag("b", MEASURES[n].title), ": ", MEASURES[n].definition) for n in names]
    summary = tag("summary", "How the figures are measured")
    return tag("details", summary, items, note(METHOD), cls="whole-texts")


def _texts(scene: CompareScene) -> Markup | None:
    """Places for the texts of one prompt. The browser fills them in from what it keeps."""
    found, typed = scene.ui.sweep, scene.ui.reading
    if found is None or (texts := found.texts) is None:
        return None
    number = max(1, min(typed, texts.prompts)) if isinstance(typed, int) else 1
    entry = KEPT / texts.id / (number - 1)
    runs = [
        tag(
            "li",
            tag("p", cls="note", data_text=run / "about"),
            tag("p", dir="auto", data_text=run / "text"),
            data_show=[run],
        )
        for run in (entry / "runs" / place for place in range(texts.most_runs))
    ]
    asked = tag(
        "div",
        tag("p", dir="auto", data_text=entry / "prompt"),
        tag("p", cls="note", dir="auto", data_text=entry / "gold"),
        cls="asked",
    )
    return tag(
        "details",
        tag("summary", "Read every text"),
        _pager(number, texts.prompts) if texts.prompts > 1 else None,
        asked,
        tag("ul", runs),
        cls="whole-texts",
    )


def _pager(number: int, total: int) -> Markup:
    def turn(sign: str, label: str, to: int) -> Markup:
        disabled = None if 1 <= to <= total else "true"
        return controls.button(
            sign, CompareState.put(reading=to), aria_label=label, aria_disabled=disabled
        )

    return tag(
        "div",
        turn("‹", "Previous prompt", number - 1),
        turn("›", "Next prompt", number + 1),
        tag("span", f"Prompt {number:,} of {total:,}", cls="place"),
        tag("label", "Go to ", controls.number(at("reading"), aria_label="Go to this prompt")),
        cls="tools",
    )


PANELS = {
    "sweep-axes": Panel(_axis_choices),
    "sweep": Panel(_chart, key=lambda s: (s.ui.sweep, s.ui.metric, s.ui.cost, s.canvas("sweep"))),
    "swept": Panel(_figures, key=lambda scene: scene.ui.sweep),
    "sweep-texts": Panel(_texts),
}

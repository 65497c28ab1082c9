"""The sweep on the command line: its settings, its files and its tables."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from engine.errors import DecodingError
from engine.files import parse_json, read_text
from engine.models.hub import Progress
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.studies.labels import setting_labels
from engine.studies.settings import parse_values, varied
from engine.studies.summary import MEASURES, Summary, table_layout
from engine.studies.sweep import Sweep


def settings_of(base: Recipe, parameter: str | None, lanes: Path | None) -> dict[str, Recipe]:
    """From `top_p.p=0.5,0.9`, or from a file that gives each lane's name and recipe fields."""
    if lanes is None:
        name, equals, values = (parameter or "").partition("=")
        if not equals:
            raise DecodingError("Write it as top_p.p=0.5,0.9.", "sweep")
        return varied(base, name.strip(), parse_values(values))
    given = parse_json(read_text(lanes), str(lanes))
    if (
        parameter
        or not isinstance(given, dict)
        or not all(isinstance(v, dict) for v in given.values())
    ):
        raise DecodingError(
            f'{lanes} must map names to recipe fields, as in {{"cool": {{"chain": []}}}}, and '
            "replaces --sweep."
        )
    return {
        name: base.replace(**{"chain": [], "strategy": {"type": "sample"}, **fields})
        for name, fields in given.items()
    }


def run(
    engine: Engine, sweep: Sweep, csv: Path | None, summary: Path | None, progress: Progress
) -> None:
    """Run `sweep`, and write its files. Ctrl-C ends it early, with the runs so far."""
    for path in filter(None, (csv, summary)):
        try:
            path.open("a").close()
        except OSError as error:
            raise DecodingError(f"{path} cannot be written: {error.strerror}.") from None
    total = sweep.planned_runs
    with suppress(KeyboardInterrupt), closing(sweep.run(engine)) as shares:
        for share in shares:
            progress(f"{len(sweep.rows):,} of {total:,} runs done", share)
    if csv:
        csv.write_text(sweep.csv(), "utf-8-sig", newline="")
    if summary:
        summary.write_text(sweep.summary_csv(), "utf-8-sig", newline="")


def tables(summaries: Sequence[Summary]) -> Group:
    *others, last = table_layout(summaries)
    shown: list[RenderableType] = []
    for names in others:
        shown += [_table(summaries, names, with_counts=False), ""]
    return Group(*shown, _table(summaries, last, with_counts=True), "")


def _table(summaries: Sequence[Summary], names: Sequence[str], with_counts: bool) -> Table:
    counts = {"runs": "Runs", "cut_off": "Cut off"} if with_counts else {}
    titles = [*counts.values(), *(MEASURES[name].title for name in names)]
    figures = [Column(title, justify="right", overflow="fold") for title in titles]
    shown = Table(
        Column("Setting", overflow="fold"),
        *figures,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
    )
    labels = setting_labels([each.setting for each in summaries])
    for each, label in zip(summaries, labels, strict=True):
        cells = [f"{getattr(each, name):,}" for name in counts]
        for mean, interval in map(each.written, names):
            cells.append(f"{mean}\n({interval})" if interval else mean)
        shown.add_row(Text(label.full), *cells)
    return shown

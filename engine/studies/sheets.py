"""A sweep as CSV: a row for each run, or for each setting."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from engine.errors import validated
from engine.studies.gold import Gold
from engine.studies.judging import JudgedText
from engine.studies.metrics import DEFINITIONS
from engine.studies.summary import COSTS, Summary, measured
from engine.texts.numerals import as_number


@validated
def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        else cell
    )


def runs_csv(texts: Sequence[JudgedText], prompts: Sequence[str], golds: Sequence[Gold]) -> str:
    rows = []
    for text in texts:
        run, gold = text.row, golds[text.row.prompt]
        row = {
            "setting": as_text(str(run.setting)),
            "prompt": as_text(prompts[run.prompt]),
            "seed": run.seed,
            "text": as_text(run.text),
            "finish": run.finish,
            "diversity": text.diversity,
            **run.figures,
            "averaged": int(text.averaged),
        }
        if gold.references:
            row |= {**text.scores, "reference": as_text("\n".join(gold.references))}
        if text.correct is not None:
            row["gold_answer"] = _answer_cell("\n".join(gold.answers))
            row |= {"answer": _answer_cell(text.answer), "correct": int(text.correct)}
        rows.append(row)
    first = ["setting", "prompt", "seed", "text", "finish", "diversity", *DEFINITIONS]
    return _written(first, rows)


def summary_csv(summaries: Sequence[Summary]) -> str:
    counts, rows = ["setting", "runs", "prompts", "cut_off"], []
    for summary in summaries:
        row = summary.model_dump(include={*counts}) | {"setting": as_text(summary.setting)}
        for name in measured([summary]):
            found = summary.estimate(name)
            assert found is not None
            row[name] = found.mean
            if name not in COSTS:
                row |= {f"{name}_low": found.low, f"{name}_high": found.high}
        rows.append(row)
    return _written(counts, rows)


def _answer_cell(answer: str) -> str:
    """-5 is a number, and no formula."""
    return answer if as_number(answer) == answer else as_text(answer)


def _written(first_columns: Iterable[str], rows: Sequence[Mapping[str, Any]]) -> str:
    file = io.StringIO()
    names = dict.fromkeys([*first_columns, *(name for row in rows for name in row)])
    writer = csv.DictWriter(file, list(names))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()

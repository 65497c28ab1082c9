"""The sweep on the command line, with BLEU and ROUGE-L where the prompts have references."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rich.table import Table
from rich.text import Text

from engine.errors import DecodingError
from engine.files import parse_json, read_text
from engine.models.hub import Progress
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.studies.metrics import words
from engine.studies.sweep import Sweep, varied


def settings_of(base: Recipe, parameter: str | None, lanes: Path | None) -> dict[str, Recipe]:
    """From `top_p.p=0.5,0.9`, or from a file that gives each lane's name and recipe fields."""
    if lanes is None:
        name, equals, values = (parameter or "").partition("=")
        if not equals:
            raise DecodingError("Write it as top_p.p=0.5,0.9.", "sweep")
        return varied(base, name.strip(), parse_json(f"[{values}]", "The list of values"))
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


def _references(row: Mapping[str, Any], number: int) -> list[str]:
    given = row.get("references", row.get("reference")) or []
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise DecodingError(f"The reference of prompt {number} must be text, or a list of texts.")
    return listed


def sweep(
    engine: Engine,
    settings: Mapping[str, Recipe],
    rows: Sequence[Mapping[str, Any]],
    seeds: int,
    csv: Path | None,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Ctrl-C ends it early, with the figures so far."""
    references = [_references(row, number) for number, row in enumerate(rows, 1)]
    study = Sweep(settings, [row["prompt"] for row in rows], range(seeds))
    try:
        if csv:
            csv.touch()
        with closing(study.run(engine)) as shares:
            for share in shares:
                progress(f"{len(study.rows):,} runs done", share)
    except OSError as error:
        raise DecodingError(f"{csv} cannot be written: {error.strerror}.") from None
    except KeyboardInterrupt:
        pass
    scores = _overlap(study, references) if any(references) else {}
    if csv:
        csv.write_text(study.csv(), "utf-8-sig", newline="")
    return [{**each.model_dump(), **scores.get(each.setting, {})} for each in study.summary()]


def _overlap(study: Sweep, references: Sequence[list[str]]) -> dict[str, dict[str, float]]:
    """Corpus BLEU and mean ROUGE-L F1 for each setting. Each row gets its own too."""
    import sacrebleu
    from rouge_score.rouge_scorer import RougeScorer

    # Its own tokenizer drops every letter that is not ASCII.
    rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))
    for row in study.rows:
        answers = references[row.prompt]
        row.figures["bleu"] = sacrebleu.sentence_bleu(row.text, answers).score if answers else None
        row.figures["rouge_l"] = (
            rouge.score_multi(answers, row.text)["rougeL"].fmeasure if answers else None
        )
    scores = {}
    for name in study.settings:
        if rows := [row for row in study.rows if row.setting == name and references[row.prompt]]:
            listed = [references[row.prompt] for row in rows]
            streams: Any = [
                [answers[n] if n < len(answers) else None for answers in listed]
                for n in range(max(map(len, listed)))
            ]
            scores[name] = {
                "bleu": sacrebleu.corpus_bleu([row.text for row in rows], streams).score,
                "rouge_l": statistics.fmean(row.figures["rouge_l"] or 0 for row in rows),
            }
    return scores


def table(summaries: Sequence[Mapping[str, Any]]) -> Table:
    def spread(estimate: Mapping[str, float] | None) -> str:
        return "{mean:.3f} ({low:.3f} to {high:.3f})".format(**estimate) if estimate else ""

    overlap = ["bleu", "rouge_l"] if any("bleu" in each for each in summaries) else []
    shown = Table(
        "Setting",
        "Runs",
        "Mean log-probability",
        "Diversity",
        *["BLEU", "ROUGE-L"][: len(overlap)],
        caption="In brackets: 95% intervals.",
    )
    for each in summaries:
        scores = [f"{each[name]:.3g}" if name in each else "" for name in overlap]
        shown.add_row(
            Text(each["setting"]),
            str(each["runs"]),
            spread(each["likelihood"]),
            spread(each["diversity"]),
            *scores,
        )
    return shown

"""What a reader must know about a sweep's figures. The page and the command say the same."""

from collections.abc import Sequence

from engine.studies.answers import AUTOMATIC
from engine.studies.gold import left_out_remarks
from engine.studies.summary import Summary
from engine.studies.sweep import Sweep

METHOD = (
    "The intervals are 95% intervals. Costs are for one text. Seconds are measured with each "
    "setting running apart from the others, on the same batches of up to 8 prompts."
)
_FEW_PROMPTS = 20


def stopped_remark(sweep: Sweep) -> str | None:
    if len(sweep.rows) >= sweep.planned_runs:
        return None
    stopped = f"The sweep was stopped after {len(sweep.rows):,} of {sweep.planned_runs:,} runs."
    meaning = "A round is one prompt with one seed, under every setting."
    if not (rounds := len(sweep.complete_rounds())):
        return f"{stopped} No round is complete, so nothing is averaged. {meaning}"
    counted = "1 complete round is" if rounds == 1 else f"{rounds:,} complete rounds are"
    return f"{stopped} Only the {counted} averaged. {meaning}"


def remarks(sweep: Sweep, summaries: Sequence[Summary]) -> list[str]:
    """`summaries` is the sweep's own `summary()`."""
    said = [stopped_remark(sweep), _cut_off(sweep, summaries), _extractor(sweep)]
    said += [
        *left_out_remarks(sweep.golds),
        _partly("a gold answer", "the accuracies", [bool(g.answers) for g in sweep.golds]),
        _partly("a reference", "BLEU, chrF and ROUGE-L", [bool(g.references) for g in sweep.golds]),
    ]
    once = [each.setting for each in summaries if each.deterministic]
    if once and len(sweep.seeds) > 1:
        named = "Every setting" if len(once) == len(summaries) else _quoted(once)
        said.append(f"{named} ran once for each prompt, since no seed could change the text.")
    if any(0 < each.prompts < _FEW_PROMPTS for each in summaries):
        said.append(f"With fewer than {_FEW_PROMPTS} prompts, an interval may be too narrow.")
    return [each for each in said if each]


def _quoted(names: Sequence[str]) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _cut_off(sweep: Sweep, summaries: Sequence[Summary]) -> str | None:
    if not (count := sum(each.cut_off for each in summaries)):
        return None
    runs, verb = sum(each.runs for each in summaries), "was" if count == 1 else "were"
    said = f"{count:,} of {runs:,} texts {verb} cut off by the length limit or a dead end."
    if any(gold.answers for gold in sweep.golds):
        said += " Such a text does not vote, and counts as wrong."
    return said


def _extractor(sweep: Sweep) -> str | None:
    if not any(gold.answers for gold in sweep.golds):
        return None
    if sweep.extractor == AUTOMATIC:
        return (
            "A text's answer is its last number where the gold answer is a number, and otherwise "
            "as many of its last words as the gold answer has."
        )
    return f"A text's answer is its {sweep.extractor}."


def _partly(what: str, figures: str, has_it: Sequence[bool]) -> str | None:
    if all(has_it) or not any(has_it):
        return None
    return f"Only prompts with {what} count for {figures}: {sum(has_it):,} of {len(has_it):,}."

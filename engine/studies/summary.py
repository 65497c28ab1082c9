"""One setting's figures, and how they are laid out in a table, a file and a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine.errors import DecodingError, look_up
from engine.options import Frozen
from engine.studies.intervals import Estimate

DIVERSITY = "The share of a text's word pairs that no other seed wrote for the same prompt."


@dataclass(frozen=True)
class Measure:
    title: str
    format: str
    definition: str


QUALITY = {
    "accuracy": Measure("Accuracy", ".1%", "The share of texts that give the gold answer."),
    "vote_accuracy": Measure(
        "Vote accuracy", ".1%", "The share of prompts whose commonest answer is the gold answer."
    ),
    "bleu": Measure("BLEU", ".1f", "sacrebleu's corpus BLEU, from 0 to 100."),
    "chrf": Measure("chrF", ".1f", "sacrebleu's corpus chrF, from 0 to 100."),
    "rouge_l": Measure(
        "ROUGE-L",
        ".3f",
        "The mean F1 of the longest common subsequence: the words that a text and its reference "
        "share in the same order, though not always side by side.",
    ),
}
COSTS = {
    "passes": Measure("Passes", ",.1f", "Passes of the model for a text, the prompt counting one."),
    "scored_tokens": Measure(
        "Tokens scored", ",.1f", "Tokens that the model scored for a text, on all beams and drafts."
    ),
    "seconds": Measure("Seconds", ",.3f", "Measured seconds for a text, after its prompt is read."),
}
MEASURES = {
    **QUALITY,
    **COSTS,
    "likelihood": Measure(
        "Mean log-probability", ".3f", "The mean ln p of the tokens, under the model alone."
    ),
    "diversity": Measure("Diversity", ".1%", DIVERSITY),
}
METRICS = (*QUALITY, "likelihood")  # what a plot can show upwards
AGAINST = (*reversed(COSTS), "diversity")  # and across


class Summary(Frozen):
    """One setting, over the complete rounds. A figure that could not be measured is None."""

    setting: str
    runs: int
    likelihood: Estimate | None
    diversity: Estimate | None
    accuracy: Estimate | None = None
    vote_accuracy: Estimate | None = None
    bleu: Estimate | None = None
    chrf: Estimate | None = None
    rouge_l: Estimate | None = None
    passes: float | None = None  # the costs are means, for one text
    scored_tokens: float | None = None
    seconds: float | None = None
    prompts: int = 0
    cut_off: int = 0  # of the runs
    deterministic: bool = False

    def estimate(self, measure: str) -> Estimate | None:
        """Any of `MEASURES`. A cost has no interval, so its ends are its mean."""
        value: Estimate | float | None = getattr(self, measure)
        return Estimate(mean=value, low=value, high=value) if isinstance(value, float) else value

    def written(self, measure: str) -> tuple[str, str]:
        """The figure and its interval, for a table."""
        if (found := self.estimate(measure)) is None:
            return "–", ""
        style = MEASURES[measure].format
        mean, low, high = (format(each, style) for each in (found.mean, found.low, found.high))
        return mean, "" if low == high else f"{low} to {high}"

    def as_json(self) -> dict[str, Any]:
        """Each measured quality is a number, and has its interval under `NAME_interval`."""
        fields = self.model_dump(exclude={*QUALITY})
        for name in QUALITY:
            if found := self.estimate(name):
                fields |= {name: found.mean, f"{name}_interval": [found.low, found.high]}
        return fields


def measured(summaries: Sequence[Summary]) -> list[str]:
    """Those of `MEASURES` that some setting has."""
    return [name for name in MEASURES if any(each.estimate(name) for each in summaries)]


def table_layout(summaries: Sequence[Summary]) -> list[list[str]]:
    """The measures of each table: quality beside cost, and then the rest, so that both fit."""
    names = measured(summaries)
    if not any(name in QUALITY for name in names):
        return [names]
    first = [name for name in names if name in (*QUALITY, "passes", "seconds")]
    return [first, [name for name in names if name not in first]]


@dataclass(frozen=True)
class Axes:
    """What a plot shows: one of `METRICS` upwards, against one of `AGAINST`."""

    metric: str
    against: str

    @classmethod
    def among(
        cls, available: Sequence[str], metric: str | None = None, against: str | None = None
    ) -> "Axes":
        """By default, quality against seconds; with no quality, likelihood against diversity."""
        for field, name, known in (("metric", metric, METRICS), ("cost", against, AGAINST)):
            if name is not None:
                look_up(dict.fromkeys(known), name, field)
                if name not in available:
                    raise DecodingError(f"{name} cannot be plotted: it needs {_needs(name)}.")
        metric = metric or next((name for name in QUALITY if name in available), "likelihood")
        if against is None:
            is_trade_off = metric == "likelihood" and "diversity" in available
            against = "diversity" if is_trade_off else "seconds"
        return cls(metric, against)

    @property
    def _counts_every_voter(self) -> bool:
        return self.metric == "vote_accuracy" and self.against in COSTS

    @property
    def titles(self) -> tuple[str, str]:
        """Of the horizontal and the vertical axis."""
        if self._counts_every_voter:
            unit = "for all the texts of a vote"
        else:
            unit = "for a text" if self.against in COSTS else "between seeds"
        return f"{MEASURES[self.against].title} {unit}", MEASURES[self.metric].title

    def point(self, summary: Summary) -> tuple[Estimate, Estimate] | None:
        x, y = summary.estimate(self.against), summary.estimate(self.metric)
        if x is None or y is None:
            return None
        if self._counts_every_voter:
            cost = x.mean * summary.runs / summary.prompts
            x = Estimate(mean=cost, low=cost, high=cost)
        return x, y


def _needs(measure: str) -> str:
    if measure == "diversity":
        return "two seeds or more"
    if measure in ("accuracy", "vote_accuracy"):
        return 'prompts with an "answer"'
    return 'prompts with a "reference"'

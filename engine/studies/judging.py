"""A sweep's texts, judged one by one and then summed up for each setting."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.samplers.maths import Array
from engine.studies.answers import AnswerKey, is_cut_off
from engine.studies.gold import Gold
from engine.studies.intervals import Estimate, bootstrap, mean_of_totals, wilson
from engine.studies.metrics import ngrams
from engine.studies.overlap import overlap_metrics
from engine.studies.summary import COSTS, Summary
from engine.texts.words import words


@dataclass(frozen=True)
class Sampled:
    """One run of a sweep. `prompt` is the place of its prompt among the sweep's."""

    setting: str
    prompt: int
    seed: int
    text: str
    finish: str
    figures: dict[str, float | None]


@dataclass(frozen=True)
class JudgedText:
    row: Sampled
    averaged: bool  # whether its round is complete
    diversity: float | None
    key: AnswerKey | None  # None where the prompt has no gold answer
    answer: str  # empty where the text has none, or was cut off
    overlap: Mapping[str, list[float]]  # each metric's statistics, where there are references

    @classmethod
    def of(
        cls,
        row: Sampled,
        averaged: bool,
        diversity: float | None,
        gold: Gold,
        key: AnswerKey | None,
    ) -> "JudgedText":
        answer = key.extract(row.text) if key and not is_cut_off(row.finish) else ""
        metrics = overlap_metrics() if gold.references else {}
        overlap = {name: m.statistics(row.text, gold.references) for name, m in metrics.items()}
        return cls(row, averaged, diversity, key, answer, overlap)

    @property
    def correct(self) -> bool | None:
        return self.answer in self.key.accepted if self.key else None

    @property
    def scores(self) -> dict[str, float]:
        """The text's own BLEU, chrF and ROUGE-L."""
        return {n: overlap_metrics()[n].sentence_score(each) for n, each in self.overlap.items()}


def diversities(rows: Sequence[Sampled]) -> list[float | None]:
    """For each text, the share of its word pairs that no other seed wrote. None if it is alone."""
    pairs = [set(ngrams(words(row.text), 2)) for row in rows]
    peers = Counter((row.setting, row.prompt) for row in rows)
    written = Counter(
        (row.setting, row.prompt, pair)
        for row, row_pairs in zip(rows, pairs, strict=True)
        for pair in row_pairs
    )
    return [
        sum(written[row.setting, row.prompt, pair] == 1 for pair in row_pairs) / len(row_pairs)
        if row_pairs and peers[row.setting, row.prompt] > 1
        else None
        for row, row_pairs in zip(rows, pairs, strict=True)
    ]


def summarised(setting: str, texts: Sequence[JudgedText], deterministic: bool) -> Summary:
    """`texts` are those of one setting, from the complete rounds."""
    overlap = {
        name: _estimate(texts, [t.overlap.get(name) for t in texts], metric.corpus_score)
        for name, metric in (overlap_metrics() if any(t.overlap for t in texts) else {}).items()
    }
    return Summary(
        setting=setting,
        runs=len(texts),
        likelihood=_mean(texts, [text.row.figures["mean_logprob"] for text in texts]),
        diversity=_mean(texts, [text.diversity for text in texts]),
        **_accuracies(texts),
        **overlap,
        **{name: _mean_cost(texts, name) for name in COSTS},
        prompts=len({text.row.prompt for text in texts}),
        cut_off=sum(is_cut_off(text.row.finish) for text in texts),
        deterministic=deterministic,
    )


def _accuracies(texts: Sequence[JudgedText]) -> dict[str, Estimate]:
    """The texts of one prompt are alike, so the size of the sample is the number of prompts."""
    answers: dict[AnswerKey, list[str]] = defaultdict(list)  # each prompt has a key of its own
    for text in texts:
        if text.key:
            answers[text.key].append(text.answer)
    if not answers:
        return {}
    shares = [statistics.fmean(a in key.accepted for a in given) for key, given in answers.items()]
    votes = [key.vote_score(given) for key, given in answers.items()]
    return {
        "accuracy": wilson(statistics.fmean(shares), len(answers)),
        "vote_accuracy": wilson(statistics.fmean(votes), len(answers)),
    }


def _mean_cost(texts: Sequence[JudgedText], name: str) -> float | None:
    found = _mean(texts, [text.row.figures.get(name) for text in texts])
    return found.mean if found else None


def _mean(texts: Sequence[JudgedText], values: Sequence[float | None]) -> Estimate | None:
    return _estimate(
        texts, [None if each is None else [each, 1] for each in values], mean_of_totals
    )


def _estimate(
    texts: Sequence[JudgedText],
    counts: Sequence[list[float] | None],
    score: Callable[[Array], float],
) -> Estimate | None:
    """`counts` has the sufficient statistics of each text that has any."""
    known = [(text.row, each) for text, each in zip(texts, counts, strict=True) if each]
    if not known:
        return None
    seeds = {seed: place for place, seed in enumerate(sorted({row.seed for row, _ in known}))}
    prompts = 1 + max(row.prompt for row, _ in known)
    grid = np.full((prompts, len(seeds), len(known[0][1])), np.nan)
    # A stop leaves some prompts with fewer texts. They must weigh as they do in a setting that
    # runs once for each prompt, which is equally.
    written = Counter(text.row.prompt for text in texts)
    most = max(written.values())
    for row, each in known:
        grid[row.prompt, seeds[row.seed]] = np.multiply(each, most / written[row.prompt])
    return bootstrap(grid, score)

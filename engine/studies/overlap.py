"""How near a text is to its references: BLEU and chrF by sacrebleu, and ROUGE-L by rouge-score.

A metric gives each text's sufficient statistics, and scores any sum of them. So a corpus score can
be resampled without reading the texts again, as sacrebleu's own significance tests do it.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from engine.studies.intervals import mean_of_totals
from engine.texts.words import words


@dataclass(frozen=True)
class OverlapMetric:
    statistics: Callable[[str, Sequence[str]], list[float]]  # of a text, against its references
    corpus_score: Callable[[Any], float]  # of the statistics of many texts, summed
    sentence_score: Callable[[Any], float]  # of one text's statistics


@functools.cache  # on the first call, since importing the two libraries takes a second
def overlap_metrics() -> dict[str, OverlapMetric]:
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu import BLEU, CHRF

    # Its own tokenizer drops every letter that is not ASCII.
    rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))

    def rouge_l(text: str, references: Sequence[str]) -> list[float]:
        return [rouge.score_multi(references, text)["rougeL"].fmeasure, 1]

    return {
        "bleu": _from_sacrebleu(BLEU(), BLEU(effective_order=True)),
        "chrf": _from_sacrebleu(CHRF(), CHRF()),
        "rouge_l": OverlapMetric(rouge_l, mean_of_totals, mean_of_totals),
    }


def _from_sacrebleu(for_corpus: Any, for_sentence: Any) -> OverlapMetric:
    def statistics(text: str, references: Sequence[str]) -> list[float]:
        (counts,) = for_corpus._extract_corpus_statistics([text], [[each] for each in references])
        return list(counts)

    def score(metric: Any, counts: Any) -> float:
        return float(metric._compute_score_from_stats(list(counts)).score)

    return OverlapMetric(
        statistics, functools.partial(score, for_corpus), functools.partial(score, for_sentence)
    )

"""How much each of several texts agrees with each other one, by chrF (Popović, 2015)."""

import itertools
from collections.abc import Sequence


def pairwise_chrf(texts: Sequence[str]) -> list[list[float]]:
    """From 0 to 100. A row's text is the hypothesis, and a column's is the reference.

    It is sacrebleu's `sentence_chrf`, but each text's n-grams are counted only once.
    """
    from sacrebleu.metrics.chrf import CHRF
    from sacrebleu.metrics.helpers import extract_all_char_ngrams

    metric = CHRF()
    ngrams = {text: extract_all_char_ngrams(text, metric.char_order) for text in texts}

    def chrf(hypothesis: str, reference: str) -> float:
        counts = map(metric._get_match_statistics, ngrams[hypothesis], ngrams[reference])
        return float(metric._compute_f_score(list(itertools.chain.from_iterable(counts))))

    scores = {pair: chrf(*pair) for pair in itertools.product(ngrams, repeat=2)}
    return [[scores[hypothesis, reference] for reference in texts] for hypothesis in texts]

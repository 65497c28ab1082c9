"""Whether a text gives the gold answer, and a vote (Wang et al., 2022)."""

from collections import Counter
from collections.abc import Iterable, Sequence

from engine.errors import DecodingError, look_up, quoted, validated
from engine.texts.extractors import EXTRACTORS, terms, words_and_numbers
from engine.texts.numerals import as_value, last_number

AUTOMATIC = "automatic"  # in place of an extractor: each prompt's gold answer says what to look for


def is_cut_off(finish: str) -> bool:
    """Whether the length limit or a dead end ended a text, so that it never gave its answer."""
    return finish != "stop"


def count_votes(answers: Iterable[str]) -> list[tuple[str, int]]:
    return Counter(filter(None, answers)).most_common()


@validated
def vote(texts: Sequence[str], extractor: str) -> list[tuple[str, int]]:
    """Answers, the commonest first. A text with no answer casts no vote."""
    return count_votes(map(look_up(EXTRACTORS, extractor, "extractor"), texts))


class AnswerKey:
    """Finds a text's answer to one prompt, in a form that can be compared with `accepted`."""

    def __init__(self, answers: Sequence[str], extractor: str, number: int) -> None:
        values = {each: as_value(each) for each in answers}
        self._numbers = [value for value in values.values() if value]
        self._phrases = [terms(each) for each, value in values.items() if not value]
        self.accepted = [*self._numbers]
        if extractor in ("first word", "last word"):
            single = [" ".join(each) for each in self._phrases if len(each) == 1]
            self.accepted += filter(words_and_numbers, single)
        elif extractor != "last number":
            self.accepted += [" ".join(each) for each in self._phrases if each]
        if not self.accepted:
            expected = "a number" if extractor == "last number" else "one word"
            raise DecodingError(
                f"The answer of prompt {number}, {quoted(answers[0])}, is not {expected}, so the "
                f"extractor {extractor!r} could never find it. Change the answer or the extractor.",
                "extractor",
            )
        self.extract = self._automatic if extractor == AUTOMATIC else EXTRACTORS[extractor]

    def _automatic(self, text: str) -> str:
        """The last number for a gold number, and for any other as many last terms as it has."""
        found = [last_number(text)] if self._numbers else []
        written = terms(text) if self._phrases else []
        found += [" ".join(written[-len(phrase) :]) for phrase in self._phrases]
        right = (each for each in found if each in self.accepted)
        return next(right, "") or next(filter(None, found), "")

    def vote_score(self, answers: Iterable[str]) -> float:
        """1 if the commonest answer is right. A tie scores the share of its winners that are."""
        counted = count_votes(answers)
        winners = [answer for answer, count in counted if count == counted[0][1]]
        if not winners:
            return 0.0
        return sum(answer in self.accepted for answer in winners) / len(winners)

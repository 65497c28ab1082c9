"""Where a Lark terminal does what Lark says, but hardly what its author meant."""

import itertools
import re
from collections.abc import Iterable, Iterator

from engine.constraints.grammars.expressions import Characters, Choice, Expression, Repeat, Sequence

_MOST_SAMPLES = 200


def pitfalls(
    pattern: str, expression: Expression, followers: Iterable[str], gaps: Iterable[Expression]
) -> Iterator[str]:
    """Sentences that lack their subject, the terminal. `followers` are the strings that the rules
    put directly after it, and `gaps` are the terminals that are ignored.
    """
    compiled = re.compile(pattern)

    def taken(text: str) -> int:
        return found.end() if (found := compiled.match(text)) else 0

    for text in itertools.islice(_samples(expression), _MOST_SAMPLES):
        if 0 < taken(text) < len(text):
            yield (
                f"stops after {text[: taken(text)]!r} and never takes {text!r}, because a regex "
                "takes its first alternative that matches. Put the longer one first."
            )
            break
    text, between = next(_samples(expression)), ["", *(next(_samples(gap)) for gap in gaps)]
    for follower in sorted(followers):
        if all(taken(text + gap + follower) > len(text) for gap in between):
            yield (
                f"also takes the {follower!r} that should follow it, as in Lark, so a text may be "
                "unable to end. Leave that character out of its regex."
            )
            break


def _samples(expression: Expression) -> Iterator[str]:
    """A shortest text, and then one for each other alternative. Lookarounds are passed over."""
    match expression:
        case Characters(ranges):
            yield chr(ranges[-1][0]) if ranges else ""
        case Choice(alternatives):
            for each in alternatives:
                yield from _samples(each)
        case Repeat(body, least):
            yield from (text * least for text in _samples(body)) if least else [""]
        case Sequence(parts):
            each_part = [_samples(part) for part in parts]
            firsts = [next(samples) for samples in each_part]
            yield "".join(firsts)
            for index, samples in enumerate(each_part):
                yield from ("".join([*firsts[:index], t, *firsts[index + 1 :]]) for t in samples)
        case _:
            yield ""

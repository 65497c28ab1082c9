"""A `multipleOf` as a binary float from which llguidance gets the right decimal digits.

It multiplies by ten until the number is whole, which turns 0.07 into 7000000000000001. A float
right beside 0.07 comes out as 7, and from there on it counts in whole numbers.
"""

import functools
import math
from decimal import Decimal

from engine.constraints.rewriting import Findings
from engine.constraints.subschemas import PLACE, Schema

_MOST = 2**32  # it keeps the digits in 32 bits
_NEIGHBOURS = (1, -1, 2, -2, 3, -3)


def rewrite_multiple(node: Schema, findings: Findings) -> None:
    if "multipleOf" in node and stand_in(Decimal(str(node["multipleOf"]))) is None:
        findings.unenforced[f"multipleOf at {node[PLACE]}"] = (
            f"llguidance cannot count exactly in steps of {node.pop('multipleOf')}; "
            "a whole number of smaller units, such as cents, may serve"
        )


@functools.cache
def stand_in(step: Decimal) -> float | None:
    """None if llguidance reads no float as `step`. Its parser rounds too, so it is asked."""
    from llguidance import LLMatcher

    near = float(step)
    candidates = [near]
    # Joining it to a power of ten multiplies the digits of both, which must not overflow.
    if step * 100 ** decimals(step) < _MOST:
        candidates += [near + count * math.ulp(near) for count in _NEIGHBOURS]
    for each in candidates:
        if not LLMatcher.validate_grammar(f'start: %json {{"multipleOf": {each!r}}}'):
            return each
    return None


def decimals(value: Decimal) -> int:
    return max(0, -int(value.normalize().as_tuple().exponent))

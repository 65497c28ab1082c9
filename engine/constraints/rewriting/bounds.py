"""A number's bounds and multiples, as a union of the ranges that llguidance 1.9 gets right.

In terms of a number's magnitude, it gets these wrong:

- A decimal upper bound loses its own prefixes: up to 99.99, it refuses 99.9.
- An upper bound loses its trailing zeros, and an exclusive lower bound those of the numbers just
  past it: above 0 and up to 1.5, it refuses 1.50 and 0.50.
- Above a whole number and under the next, it admits that number: 0 is taken to be in (0, 0.5].
- A multiple must have as many decimals as `multipleOf`: 0.5 is no multiple of 0.25.
"""

import math
from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from engine.constraints.rewriting.multiples import decimals, stand_in
from engine.constraints.subschemas import Schema, demand

_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_NO_NUMBER = {"type": ["string", "boolean", "null", "array", "object"]}
_DIGITS = Context(prec=15)  # as many as a binary float always keeps
_EXACT = 2**53
_LARGEST = Decimal("9e18")  # llguidance counts in 64 bits
_SMALLEST = Decimal("1e-50")  # its regex for a bound nests deeper with each decimal
_ZEROS, _FINEST = 2, Decimal("1e-6")  # how far a bound may be filled with trailing zeros


class _Bound(NamedTuple):
    value: Decimal
    exclusive: bool = False


def rewrite_bounds(node: Schema) -> None:
    kinds = node.get("type", "number")
    step = Decimal(str(node.get("multipleOf", 0)))
    if kinds != "number" and (isinstance(kinds, str) or "number" not in kinds):
        _rewrite_for_integers(node, step)
        return
    if not (node.keys() & _BOUNDS or decimals(step)):
        return
    ranges: list[Schema] = [{"type": "number", **_multiples(step)}]
    if node.keys() & _BOUNDS:
        least, most = _tightest(node, "minimum", 1), _tightest(node, "maximum", -1)
        from_zero = _ranges(max(least, _Bound(Decimal(0))), most, step)
        below_zero = _ranges(max(most, _Bound(Decimal(0), exclusive=True)), least, step)
        ranges = [_written(one, 1) for one in from_zero] + [_written(one, -1) for one in below_zero]
    for key in (*_BOUNDS, "multipleOf"):
        node.pop(key, None)
    demand(node, {"anyOf": [*ranges, _NO_NUMBER]})


def _rewrite_for_integers(node: Schema, step: Decimal) -> None:
    if decimals(step):
        node["multipleOf"] = stand_in(step)
    for key in ("minimum", "exclusiveMinimum"):
        if node.get(key, 0) < -(2**63) + 1024:  # as a float it is the least int64, or under that
            node[key] = -int(_LARGEST)


def _multiples(step: Decimal) -> Schema:
    """Those of `step` with each count of decimals. A `step` of 0 stands for none."""
    if not step:
        return {}
    if step.normalize().as_tuple().digits == (1,) or not decimals(step):  # it gets these right
        return {"multipleOf": stand_in(step)}
    shorter = [{"multipleOf": 10**-n} for n in range(decimals(step) + 1)]
    return {"multipleOf": stand_in(step), "anyOf": shorter}


def _tightest(node: Schema, key: str, sign: int) -> _Bound:
    """The bound on one side, as a lower bound: an upper one is negated."""
    exclusive = node.get(f"exclusive{key.title()}")
    bounds = [_Bound(Decimal("-inf"))]
    if key in node:  # in draft 4 and OpenAPI 3.0, the other keyword is a switch for this one
        bounds.append(_Bound(sign * Decimal(str(node[key])), exclusive is True))
    if exclusive is not None and not isinstance(exclusive, bool):
        bounds.append(_Bound(sign * Decimal(str(exclusive)), exclusive=True))
    return max(bounds)


class _Range(NamedTuple):
    low: Decimal
    high: Decimal | None
    exclusive: bool = False  # of `high`
    step: Decimal = Decimal(0)


def _ranges(lower: _Bound, negated_upper: _Bound, step: Decimal) -> Iterator[_Range]:
    """Ranges of magnitudes whose union is what lies between the bounds."""
    low, high, exclusive = lower.value, -negated_upper.value, negated_upper.exclusive
    if lower.exclusive:
        low = _DIGITS.next_plus(low) if low else Decimal("1e-15")
    if 0 < low < _SMALLEST:
        if low <= high < _SMALLEST:
            raise ValueError(
                f"A number's bounds both lie within {_SMALLEST:e} of zero, which is too fine for "
                "llguidance. Widen them."
            )
        low = _SMALLEST
    if 0 < high < _SMALLEST:
        high, exclusive = Decimal(0), False
    # Past 2**53 the nearest binary float may lie outside the bound.
    if low > _EXACT and float(low) < low:
        low = Decimal(math.nextafter(float(low), math.inf))
    if high > _EXACT and float(high) > high:
        high = Decimal(math.nextafter(float(high), 0))
    if high.is_infinite():
        yield _Range(low, None, step=step)
        return
    high = min(high, _LARGEST)
    if low > high or (low == high and exclusive):
        return
    yield _Range(low, high, exclusive, step)
    prefixes = [Decimal(int(high.scaleb(n))).scaleb(-n) for n in range(1, decimals(high))]
    # llguidance looks for a multiple in binary floats, and may miss one at a range's very end.
    ends = [low, high] if step else [high]
    for point in dict.fromkeys([*prefixes, *ends]):
        is_multiple = not step or Fraction(point) % Fraction(step) == 0
        if is_multiple and low <= point and not (exclusive and point == high):
            yield _Range(point, point)
            yield from _with_zeros(point, point if step else low, decimals(high))


def _with_zeros(value: Decimal, low: Decimal, longest: int) -> Iterator[_Range]:
    """`value` with each count of trailing zeros, and its neighbours as far down as `low`."""
    for places in range(decimals(value) + 1, max(decimals(value) + _ZEROS, longest) + 1):
        step = Decimal(10) ** -places
        if step >= _FINEST and value / step < 10 ** (_DIGITS.prec - 1):
            yield _Range(max(low, value - 2 * step), value + step, exclusive=True, step=step)


def _written(magnitudes: _Range, sign: int) -> Schema:
    near, far = ("minimum", "maximum")[::sign]
    node: Schema = {"type": "number", near: float(sign * magnitudes.low)}
    if magnitudes.high is not None:
        key = f"exclusive{far.title()}" if magnitudes.exclusive else far
        node[key] = float(sign * magnitudes.high)
    return node | _multiples(magnitudes.step)

"""A sweep as an SVG picture: a labelled point for each setting, with its intervals."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from engine.studies import COSTS, MEASURES, Axes, Summary, setting_labels, stopped_remark
from engine.studies.intervals import Estimate
from engine.studies.sweep import Sweep

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM, _LINE = 820, 76, 790, 64, 400, 18
_POINT, _GRID, _BARS = "#2563eb", "#e2e8f0", "#64748b"
_CHARACTER = 8  # pixels
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class _Scale:
    """Round ticks that span an axis's values, laid between two pixels."""

    ticks: list[float]
    start: int
    end: int
    is_share: bool

    @classmethod
    def of(cls, measure: str, values: Sequence[Estimate], start: int, end: int) -> "_Scale":
        low = 0.0 if measure in COSTS else min((each.low for each in values), default=0.0)
        high = max((each.high for each in values), default=1.0)
        span = high - low if high - low > 1e-9 else abs(high) or 1.0
        power = 10 ** math.floor(math.log10(span / 6))
        step = next(power * each for each in (1, 2, 5, 10, 20) if span / (power * each) <= 6)
        first = math.floor(low / step)
        last = max(first + 1, math.ceil(high / step))
        ticks = [step * count for count in range(first, last + 1)]
        return cls(ticks, start, end, MEASURES[measure].format.endswith("%"))

    def pixel(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)

    def label(self, tick: float) -> str:
        return f"{100 * tick:g}%" if self.is_share else f"{tick:,g}"


def scatter_svg(sweep: Sweep, summaries: Sequence[Summary], axes: Axes) -> str:
    """`summaries` is the sweep's own `summary()`."""
    labelled = list(
        zip(setting_labels([each.setting for each in summaries]), summaries, strict=True)
    )
    points = {label.point: point for label, each in labelled if (point := axes.point(each))}
    across = _Scale.of(axes.against, [x for x, _ in points.values()], _LEFT, _RIGHT)
    upwards = _Scale.of(axes.metric, [y for _, y in points.values()], _BOTTOM, _TOP)
    title = f"{MEASURES[axes.metric].title} against {MEASURES[axes.against].title.lower()}"
    models = ", ".join(dict.fromkeys(recipe.model for recipe in sweep.settings.values()))
    about = f"Measured on {models}. Prompts: {len(sweep.prompts):,}. Lines are 95% intervals."
    legend = [
        f"{label.full}. {MEASURES[axes.metric].title} {each.written(axes.metric)[0]}."
        for label, each in labelled
    ]
    legend.append(stopped_remark(sweep) or "")
    lines = [line for entry in legend for line in textwrap.wrap(entry, 105)]
    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(16, 24, title, 'font-size="16" font-weight="bold"'),
        _text(16, 44, about),
        *_frame(across, upwards, axes),
        *(_intervals(x, y, across, upwards) for x, y in points.values()),
        *_markers(
            {n: (across.pixel(x.mean), upwards.pixel(y.mean)) for n, (x, y) in points.items()}
        ),
        *(_text(16, _BOTTOM + 70 + _LINE * row, line) for row, line in enumerate(lines)),
    ]
    height = _BOTTOM + 70 + _LINE * len(lines)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="13" fill="#111">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(_NOT_XML.sub(" ", words))}</text>'


def _frame(across: _Scale, upwards: _Scale, axes: Axes) -> list[str]:
    centred, (x_title, y_title) = 'text-anchor="middle"', axes.titles
    parts = [
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, x_title, centred),
        _text(-(_TOP + _BOTTOM) / 2, 20, y_title, f'{centred} transform="rotate(-90)"'),
    ]
    for tick in across.ticks:
        x = across.pixel(tick)
        parts.append(f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="{_GRID}"/>')
        parts.append(_text(x, _BOTTOM + 22, across.label(tick), centred))
    for tick in upwards.ticks:
        y = upwards.pixel(tick)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="{_GRID}"/>')
        parts.append(_text(_LEFT - 10, y + 4, upwards.label(tick), 'text-anchor="end"'))
    return parts


def _intervals(x: Estimate, y: Estimate, across: _Scale, upwards: _Scale) -> str:
    upright = f"M{across.pixel(x.mean)} {upwards.pixel(y.low)}V{upwards.pixel(y.high)}"
    level = f"M{across.pixel(x.low)} {upwards.pixel(y.mean)}H{across.pixel(x.high)}"
    return f'<path d="{upright}{level}" stroke="{_BARS}" fill="none"/>'


def _markers(places: dict[str, tuple[float, float]]) -> list[str]:
    """Points too near for a label each share one, from left to right, as in "1; 3"."""
    shared: dict[tuple[float, float], str] = {}
    for label, (x, y) in sorted(places.items(), key=lambda item: item[1][0]):
        for (left, height), text in shared.items():
            if abs(y - height) < 14 and x - left < _CHARACTER * len(text) + 6:
                shared[left, height] = f"{text}; {label}"
                break
        else:
            shared[x, y] = label
    return [
        *(f'<circle cx="{x}" cy="{y}" r="5" fill="{_POINT}"/>' for x, y in places.values()),
        *(
            _text(max(0, min(x + 7, _WIDTH - _CHARACTER * len(text))), y - 9, text)
            for (x, y), text in shared.items()
        ),
    ]

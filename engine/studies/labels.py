"""What a sweep's settings are called, alike in its table, in the page's plot and in the SVG."""

from collections.abc import Sequence
from typing import NamedTuple

_LONGEST_VALUE = 12  # characters that fit beside a point


class SettingLabel(NamedTuple):
    point: str  # beside its point in a plot
    full: str  # in the legend and the table


def setting_labels(settings: Sequence[str]) -> list[SettingLabel]:
    """A bare number beside a point is always the parameter's value, and never a row's number."""
    pairs = [setting.split(" = ", 1) for setting in settings]
    is_varied = all(len(pair) == 2 and pair[0] == pairs[0][0] for pair in pairs)
    if is_varied and all(len(value) <= _LONGEST_VALUE for _, value in pairs):
        return [SettingLabel(value, f"{name} = {value}") for name, value in pairs]
    noun = "Setting" if is_varied else "Lane"
    return [
        SettingLabel(f"{noun} {number}", f"{noun} {number}: {setting}")
        for number, setting in enumerate(settings, 1)
    ]

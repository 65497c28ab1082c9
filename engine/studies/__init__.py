"""Questions that take many runs or draws. Each answers in plain data, and yields as it goes."""

from engine.studies.answers import AUTOMATIC, is_cut_off
from engine.studies.backends import BACKENDS_NEED, THIS_RUN, Disagreement
from engine.studies.base import Study
from engine.studies.bias import Bias, TextOdds
from engine.studies.caveats import METHOD, remarks, stopped_remark
from engine.studies.gold import Gold, left_out_remarks
from engine.studies.judging import JudgedText
from engine.studies.labels import SettingLabel, setting_labels
from engine.studies.likelihood import RANK_LABELS, Likelihood, rank_bin
from engine.studies.metrics import DEFINITIONS
from engine.studies.reliability import Reliability, unconstrained
from engine.studies.samples import Samples
from engine.studies.settings import assumptions, comma_remark, parse_values
from engine.studies.sheets import as_text
from engine.studies.speedup import Parting, Point, Race
from engine.studies.summary import (
    AGAINST,
    COSTS,
    DIVERSITY,
    MEASURES,
    METRICS,
    Axes,
    Summary,
    measured,
    table_layout,
)
from engine.studies.tally import Tally
from engine.texts.extractors import EXTRACTORS

__all__ = [
    "AGAINST",
    "AUTOMATIC",
    "BACKENDS_NEED",
    "COSTS",
    "DEFINITIONS",
    "DIVERSITY",
    "EXTRACTORS",
    "MEASURES",
    "METHOD",
    "METRICS",
    "RANK_LABELS",
    "THIS_RUN",
    "Axes",
    "Bias",
    "Disagreement",
    "Gold",
    "JudgedText",
    "Likelihood",
    "Parting",
    "Point",
    "Race",
    "Reliability",
    "Samples",
    "SettingLabel",
    "Study",
    "Summary",
    "Tally",
    "TextOdds",
    "as_text",
    "assumptions",
    "comma_remark",
    "is_cut_off",
    "left_out_remarks",
    "measured",
    "parse_values",
    "rank_bin",
    "remarks",
    "setting_labels",
    "stopped_remark",
    "table_layout",
    "unconstrained",
]

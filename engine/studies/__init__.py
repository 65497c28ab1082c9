"""Questions that take many runs or draws. Each answers in plain data, and yields as it goes."""

from engine.studies.answers import AUTOMATIC, EXTRACTORS, Gold, is_cut_off
from engine.studies.base import Study
from engine.studies.caveats import METHOD, remarks, stopped_remark
from engine.studies.judging import JudgedText
from engine.studies.likelihood import RANK_LABELS, Likelihood, rank_bin
from engine.studies.metrics import DEFINITIONS
from engine.studies.reliability import Reliability, unconstrained
from engine.studies.samples import Samples
from engine.studies.settings import assumptions, parse_values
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

__all__ = [
    "AGAINST",
    "AUTOMATIC",
    "COSTS",
    "DEFINITIONS",
    "DIVERSITY",
    "EXTRACTORS",
    "MEASURES",
    "METHOD",
    "METRICS",
    "RANK_LABELS",
    "Axes",
    "Gold",
    "JudgedText",
    "Likelihood",
    "Parting",
    "Point",
    "Race",
    "Reliability",
    "Samples",
    "Study",
    "Summary",
    "Tally",
    "as_text",
    "assumptions",
    "is_cut_off",
    "measured",
    "parse_values",
    "rank_bin",
    "remarks",
    "stopped_remark",
    "table_layout",
    "unconstrained",
]

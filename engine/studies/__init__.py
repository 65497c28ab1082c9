"""Questions that take many runs or draws. Each answers in plain data, and yields as it goes."""

from engine.studies.base import Study
from engine.studies.likelihood import RANK_LABELS, Likelihood, rank_bin
from engine.studies.metrics import DEFINITIONS
from engine.studies.reliability import Reliability, unconstrained
from engine.studies.samples import EXTRACTORS, Samples
from engine.studies.speedup import Parting, Point, Race
from engine.studies.sweep import DIVERSITY, Summary, as_text
from engine.studies.tally import Tally

__all__ = [
    "DEFINITIONS",
    "DIVERSITY",
    "EXTRACTORS",
    "RANK_LABELS",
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
    "rank_bin",
    "unconstrained",
]

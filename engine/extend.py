"""All that a plug-in needs to add a sampler, a strategy or a drafter.

The built-in strategies reach the run and its models through these names alone.
"""

from engine.decoding.branch import Branch
from engine.decoding.path import Path
from engine.decoding.run import Rounds, Run
from engine.decoding.sequence import TokenSequence
from engine.decoding.strategy import Strategy, TokenLabel
from engine.drafters.base import ROOT, Draft, Drafter, Drafting, DraftRequest, Guess, Resources
from engine.errors import DecodingError
from engine.limits import ModelName, Text
from engine.models.spec import ModelSpec
from engine.models.tree import Model, Request, Scores, Tree
from engine.options import Frozen, parameter
from engine.records.choice import Choice, Terms
from engine.records.detail import Detail
from engine.samplers.chain import Outcome
from engine.samplers.maths import (
    Array,
    Row,
    entropy,
    log_softmax,
    log_total,
    percent,
    ranked,
    resized,
    softmax,
)
from engine.samplers.stage import Context, Criterion, Stage

__all__ = [
    "ROOT",
    "Array",
    "Branch",
    "Choice",
    "Context",
    "Criterion",
    "DecodingError",
    "Detail",
    "Draft",
    "DraftRequest",
    "Drafter",
    "Drafting",
    "Frozen",
    "Guess",
    "Model",
    "ModelName",
    "ModelSpec",
    "Outcome",
    "Path",
    "Request",
    "Resources",
    "Rounds",
    "Row",
    "Run",
    "Scores",
    "Stage",
    "Strategy",
    "Terms",
    "Text",
    "TokenLabel",
    "TokenSequence",
    "Tree",
    "entropy",
    "log_softmax",
    "log_total",
    "parameter",
    "percent",
    "ranked",
    "resized",
    "softmax",
]

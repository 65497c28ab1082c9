"""Frozen, versioned plain data: the recipe that goes in, and the trace that comes out.

A recipe names strategies, and strategies write steps. So `recipe` and `trace` stand above the
strategies, and are imported from their modules or from `engine`.
"""

from engine.records.choice import Choice, Terms
from engine.records.messages import Message, Role
from engine.records.obstacle import Obstacle
from engine.records.opening import Opening
from engine.records.search import Finalist, Hypothesis, Rewind, Search
from engine.records.speculation import DraftNode, Round
from engine.records.steps import Pass, Split, Step
from engine.records.version import known_version
from engine.records.views import TOKEN_COLUMNS, token_rows

__all__ = [
    "TOKEN_COLUMNS",
    "Choice",
    "DraftNode",
    "Finalist",
    "Hypothesis",
    "Message",
    "Obstacle",
    "Opening",
    "Pass",
    "Rewind",
    "Role",
    "Round",
    "Search",
    "Split",
    "Step",
    "Terms",
    "known_version",
    "token_rows",
]

"""A decoding engine that records its state at every step: recipe in, trace out."""

from engine.api import Engine
from engine.assets import ASSETS
from engine.errors import DecodingError, Problem, problems
from engine.files import read_prompts
from engine.limits import LIMITS
from engine.loop import Stream
from engine.models.card import Card, ModelInfo
from engine.models.prefixes import common_length
from engine.models.vocabulary import Piece, Vocabulary, visible
from engine.options import Frozen, parameter
from engine.plugins import load_plugin
from engine.recipe import DEFAULT_MODEL, Recipe
from engine.replay import MissingLogits, Replay, why_not
from engine.samplers.chain import Outcome, apply_chain
from engine.samplers.maths import Row, percent, softmax
from engine.samplers.stage import Context, Criterion, Stage
from engine.samplers.table import Column, Table, tabulate
from engine.steps import Choice, Pass, Step
from engine.trace import Trace

__all__ = [
    "ASSETS",
    "DEFAULT_MODEL",
    "LIMITS",
    "Card",
    "Choice",
    "Column",
    "Context",
    "Criterion",
    "DecodingError",
    "Engine",
    "Frozen",
    "MissingLogits",
    "ModelInfo",
    "Outcome",
    "Pass",
    "Piece",
    "Problem",
    "Recipe",
    "Replay",
    "Row",
    "Stage",
    "Step",
    "Stream",
    "Table",
    "Trace",
    "Vocabulary",
    "apply_chain",
    "common_length",
    "load_plugin",
    "parameter",
    "percent",
    "problems",
    "read_prompts",
    "softmax",
    "tabulate",
    "visible",
    "why_not",
]

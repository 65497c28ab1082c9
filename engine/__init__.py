"""A decoding engine that records its state at every step: recipe in, trace out."""

from engine.api import Engine
from engine.assets import ASSETS
from engine.constraints.base import Compiled, Constraint, Validity
from engine.constraints.contextfree import Parser
from engine.constraints.diagram import Diagram, Edge, Walk
from engine.constraints.language import Check, Language
from engine.constraints.mask import Mask
from engine.constraints.regular import Automaton
from engine.drafters.base import Draft, Drafter, Drafting, Guess
from engine.drafters.store import train_command
from engine.errors import DecodingError, Problem, problems
from engine.files import decoded, parse_json, read_prompts
from engine.foreign.engines import ENGINES
from engine.foreign.exporting import Exported, export_settings
from engine.foreign.importing import Imported, read_settings, under
from engine.limits import LIMITS
from engine.loop import Stream
from engine.memory import share_one_heap
from engine.models.card import DEFAULT_MODEL, Card, ModelInfo
from engine.models.prefixes import common_length
from engine.models.server import Server
from engine.models.vocabulary import Piece, Vocabulary, visible
from engine.options import Frozen, Option, parameter
from engine.plugins import load_plugin
from engine.recipe import Recipe, known_version
from engine.replay import MissingLogits, Replay, why_not
from engine.samplers.blackboard import Blackboard
from engine.samplers.chain import Outcome, apply_chain
from engine.samplers.maths import Row, percent, softmax
from engine.samplers.stage import Context, Criterion, Stage
from engine.samplers.table import Column, Table, tabulate
from engine.steps import (
    Choice,
    DraftNode,
    Finalist,
    Hypothesis,
    Pass,
    Round,
    Search,
    Split,
    Step,
    Terms,
)
from engine.strategies.acceptance import RuleName
from engine.strategies.base import Strategy
from engine.strategies.beam import Beam
from engine.strategies.run import Move
from engine.strategies.speculative import Speculative
from engine.studies.base import Study, complete
from engine.studies.metrics import DEFINITIONS, metrics
from engine.studies.reliability import Reliability, reliability, unconstrained
from engine.studies.samples import EXTRACTORS, Samples, samples, vote
from engine.studies.speedup import Parting, Point, Race, budget_curve, race
from engine.studies.sweep import DIVERSITY, Summary, Sweep, as_text, varied
from engine.studies.tally import Tally, tally
from engine.trace import Trace
from engine.workers.front import Front
from engine.workers.replicas import on_ray
from engine.workers.worker import serve

__all__ = [
    "ASSETS",
    "DEFAULT_MODEL",
    "DEFINITIONS",
    "DIVERSITY",
    "ENGINES",
    "EXTRACTORS",
    "LIMITS",
    "Automaton",
    "Beam",
    "Blackboard",
    "Card",
    "Check",
    "Choice",
    "Column",
    "Compiled",
    "Constraint",
    "Context",
    "Criterion",
    "DecodingError",
    "Diagram",
    "Draft",
    "DraftNode",
    "Drafter",
    "Drafting",
    "Edge",
    "Engine",
    "Exported",
    "Finalist",
    "Front",
    "Frozen",
    "Guess",
    "Hypothesis",
    "Imported",
    "Language",
    "Mask",
    "MissingLogits",
    "ModelInfo",
    "Move",
    "Option",
    "Outcome",
    "Parser",
    "Parting",
    "Pass",
    "Piece",
    "Point",
    "Problem",
    "Race",
    "Recipe",
    "Reliability",
    "Replay",
    "Round",
    "Row",
    "RuleName",
    "Samples",
    "Search",
    "Server",
    "Speculative",
    "Split",
    "Stage",
    "Step",
    "Strategy",
    "Stream",
    "Study",
    "Summary",
    "Sweep",
    "Table",
    "Tally",
    "Terms",
    "Trace",
    "Validity",
    "Vocabulary",
    "Walk",
    "apply_chain",
    "as_text",
    "budget_curve",
    "common_length",
    "complete",
    "decoded",
    "export_settings",
    "known_version",
    "load_plugin",
    "metrics",
    "on_ray",
    "parameter",
    "parse_json",
    "percent",
    "problems",
    "race",
    "read_prompts",
    "read_settings",
    "reliability",
    "samples",
    "serve",
    "share_one_heap",
    "softmax",
    "tabulate",
    "tally",
    "train_command",
    "unconstrained",
    "under",
    "varied",
    "visible",
    "vote",
    "why_not",
]

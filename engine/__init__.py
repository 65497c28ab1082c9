"""A decoding engine that records its state at every step: recipe in, trace out.

These names are described in docs/python.md. Plug-ins import from `engine.extend`.
"""

from typing import Any

from engine import compat
from engine.errors import DecodingError, problems
from engine.interop.exporting import export_settings
from engine.interop.importing import read_settings
from engine.interop.processors import from_processor
from engine.limits import LIMITS
from engine.models.backends.server import Server
from engine.models.spec import DEFAULT_MODEL
from engine.plugins import load_plugin
from engine.prompts import read_prompts
from engine.records.choice import Choice
from engine.records.recipe import Recipe, scoring
from engine.records.steps import Step
from engine.records.trace import Trace
from engine.records.verdict import Verdict
from engine.remote.replicas import on_ray
from engine.runtime.engine import Engine
from engine.runtime.replay import MissingLogits, Replay, why_not
from engine.runtime.stream import Stream
from engine.samplers.blackboard import Blackboard
from engine.samplers.chain import apply_chain
from engine.studies.answers import vote
from engine.studies.backends import compare_backends
from engine.studies.base import complete
from engine.studies.bias import masking_bias
from engine.studies.metrics import metrics
from engine.studies.reliability import reliability
from engine.studies.samples import samples
from engine.studies.settings import varied
from engine.studies.speedup import budget_curve, race
from engine.studies.sweep import Sweep
from engine.studies.tally import tally
from engine.version import __version__ as __version__

__all__ = [
    "DEFAULT_MODEL",
    "LIMITS",
    "Blackboard",
    "Choice",
    "DecodingError",
    "Engine",
    "MissingLogits",
    "Recipe",
    "Replay",
    "Server",
    "Step",
    "Stream",
    "Sweep",
    "Trace",
    "Verdict",
    "apply_chain",
    "budget_curve",
    "compare_backends",
    "complete",
    "export_settings",
    "from_processor",
    "load_plugin",
    "masking_bias",
    "metrics",
    "on_ray",
    "problems",
    "race",
    "read_prompts",
    "read_settings",
    "reliability",
    "samples",
    "scoring",
    "tally",
    "varied",
    "vote",
    "why_not",
]

compat.keep_former_names()


def __getattr__(name: str) -> Any:
    """The other names that a release has exported."""
    return compat.released(name)

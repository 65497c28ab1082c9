"""Rules for the whole output, and the masks that hold a model to them."""

from engine.constraints import formal, grammar, prose, structured
from engine.constraints.backends import Measurement, shared_form
from engine.constraints.base import Compiled, Constraint, Validity
from engine.constraints.closing import closed
from engine.constraints.contextfree import Parser
from engine.constraints.diagram import Diagram, Edge, Walk
from engine.constraints.language import Check, Language
from engine.constraints.mask import Mask
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import TooLarge
from engine.constraints.scannerless import Earley
from engine.constraints.schema import with_typed_place

__all__ = [
    "Automaton",
    "Check",
    "Compiled",
    "Constraint",
    "Diagram",
    "Earley",
    "Edge",
    "Language",
    "Mask",
    "Measurement",
    "Parser",
    "TooLarge",
    "Validity",
    "Walk",
    "closed",
    "formal",
    "grammar",
    "prose",
    "shared_form",
    "structured",
    "with_typed_place",
]

"""Stages by family, the chain and the draw. Importing a stage's module registers it."""

from engine.samplers import adaptive, ranks, repetition, shift, temperature, thresholds
from engine.samplers.maths import percent
from engine.samplers.table import Column, Table, tabulate

__all__ = [
    "Column",
    "Table",
    "adaptive",
    "percent",
    "ranks",
    "repetition",
    "shift",
    "tabulate",
    "temperature",
    "thresholds",
]

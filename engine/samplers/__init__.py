"""Stages by family, the chain and the draw. Importing a stage's module registers it."""

from engine.samplers import adaptive, ranks, repetition, shift, temperature, thresholds
from engine.samplers.blackboard_tree import BlackboardTree
from engine.samplers.maths import percent, rank_of
from engine.samplers.rng import contenders
from engine.samplers.table import Column, Table, tabulate

__all__ = [
    "BlackboardTree",
    "Column",
    "Table",
    "adaptive",
    "contenders",
    "percent",
    "rank_of",
    "ranks",
    "repetition",
    "shift",
    "tabulate",
    "temperature",
    "thresholds",
]

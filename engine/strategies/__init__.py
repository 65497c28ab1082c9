"""Ways to turn scores into text. Importing a strategy's module registers it."""

from engine.strategies import sample, speculative

__all__ = ["sample", "speculative"]

"""Ways to turn scores into text. Importing a strategy's module registers it."""

from engine.strategies import sample

__all__ = ["sample"]

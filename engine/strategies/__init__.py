"""Ways to turn scores into text. Importing a strategy's module registers it."""

from engine.strategies import backtrack, beam, contrastive, sample, speculative

__all__ = ["backtrack", "beam", "contrastive", "sample", "speculative"]

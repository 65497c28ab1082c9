"""Cheap guesses at the next tokens. Importing a drafter's module registers it."""

from engine.drafters import auto, eagle, lookup, medusa, model

__all__ = ["auto", "eagle", "lookup", "medusa", "model"]

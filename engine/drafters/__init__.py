"""Cheap guesses at the next tokens. Importing a drafter's module registers it."""

from engine.drafters import lookup, medusa, model

__all__ = ["lookup", "medusa", "model"]

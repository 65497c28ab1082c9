"""The Compare tab: several ways to decode one prompt, with the same seed."""

from playground.features.compare.feature import Compare

__all__ = ["Compare"]

"""The Beam tab: the search tree, one step at a time, beside greedy decoding."""

from playground.features.beam.feature import BeamSearch

__all__ = ["BeamSearch"]

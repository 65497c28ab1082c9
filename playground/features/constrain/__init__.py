"""The Constrain tab: where the text stands in its constraint, and what the mask removed."""

from playground.features.constrain.feature import Constrain

__all__ = ["Constrain"]

"""The Score tab: how likely each token of a pasted text is, and whether it was possible."""

from playground.features.score.feature import ScoreTab

__all__ = ["ScoreTab"]

"""The Speculate tab: a round's tree of guesses, what became of each, and whether it paid."""

from playground.features.speculate.feature import Speculate

__all__ = ["Speculate"]

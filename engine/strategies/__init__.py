"""Ways to turn scores into text. Importing a strategy's module registers it."""

from engine.strategies.acceptance import RuleName
from engine.strategies.backtrack import Backtrack
from engine.strategies.beam import Beam
from engine.strategies.contrastive import ContrastiveDecoding, ContrastiveSearch
from engine.strategies.enumeration import Enumerate
from engine.strategies.sample import Greedy, Sample
from engine.strategies.score import Score
from engine.strategies.smc import SMC, Particle, Population, particle_tokens
from engine.strategies.speculative import Speculative

__all__ = [
    "SMC",
    "Backtrack",
    "Beam",
    "ContrastiveDecoding",
    "ContrastiveSearch",
    "Enumerate",
    "Greedy",
    "Particle",
    "Population",
    "RuleName",
    "Sample",
    "Score",
    "Speculative",
    "particle_tokens",
]

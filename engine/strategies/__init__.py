"""Ways to turn scores into text. Importing a strategy's module registers it."""

from engine.strategies.acceptance import RuleName
from engine.strategies.backtrack import Backtrack
from engine.strategies.beam import Beam
from engine.strategies.best_of import BestOf, Reranking
from engine.strategies.contrastive import ContrastiveDecoding, ContrastiveSearch
from engine.strategies.dola import DoLa, LayerChoice
from engine.strategies.enumeration import Enumerate
from engine.strategies.futures import Futures, FutureTree
from engine.strategies.guidance import Guidance
from engine.strategies.lens import Lens, LensReadings
from engine.strategies.sample import Greedy, Sample
from engine.strategies.score import Score
from engine.strategies.smc import SMC, Particle, Population, particle_tokens
from engine.strategies.speculative import Speculative

__all__ = [
    "SMC",
    "Backtrack",
    "Beam",
    "BestOf",
    "ContrastiveDecoding",
    "ContrastiveSearch",
    "DoLa",
    "Enumerate",
    "FutureTree",
    "Futures",
    "Greedy",
    "Guidance",
    "LayerChoice",
    "Lens",
    "LensReadings",
    "Particle",
    "Population",
    "Reranking",
    "RuleName",
    "Sample",
    "Score",
    "Speculative",
    "particle_tokens",
]

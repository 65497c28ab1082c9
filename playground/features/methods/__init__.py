"""Pictures and recorded examples for the methods that have no tab of their own."""

from playground.features.methods import dola, examples, futures, healing, lens, reranking

__all__ = ["dola", "examples", "futures", "healing", "lens", "reranking"]

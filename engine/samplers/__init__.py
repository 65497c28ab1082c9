"""Stages by family, the chain and the draw. Importing a stage's module registers it."""

from engine.samplers import adaptive, ranks, repetition, shift, temperature, thresholds

__all__ = ["adaptive", "ranks", "repetition", "shift", "temperature", "thresholds"]

"""The Sample tab: what each sampler did to one step's distribution."""

from playground.features.sample.feature import Sample

__all__ = ["Sample"]

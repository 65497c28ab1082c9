"""Rules for the whole output, and the masks that hold a model to them."""

from engine.constraints import formal, prose, structured

__all__ = ["formal", "prose", "structured"]

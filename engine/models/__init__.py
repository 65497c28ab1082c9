"""Models behind one operation, `forward` over a token tree. Only loading weights imports torch."""

from engine.models.chat import one_turn
from engine.models.prefix_cache import common_length
from engine.models.spec import DEFAULT_MODEL, ModelInfo, ModelSpec

__all__ = ["DEFAULT_MODEL", "ModelInfo", "ModelSpec", "common_length", "one_turn"]

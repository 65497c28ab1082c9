"""Watermarks: a stage that marks a text by a secret key, and the test that finds the mark again."""

from engine.watermarks.detection import THRESHOLD, Detection, detect
from engine.watermarks.stage import Watermark

__all__ = ["THRESHOLD", "Detection", "Watermark", "detect"]

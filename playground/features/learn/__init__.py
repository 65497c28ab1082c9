"""The Learn tab: short lessons that borrow the other tabs' pictures, and a blackboard."""

from playground.features.learn.feature import Learn

__all__ = ["Learn"]

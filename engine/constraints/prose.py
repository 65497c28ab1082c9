"""The constraints on running text."""

from engine.constraints.ban import Ban
from engine.constraints.length import Format

__all__ = ["Ban", "Format"]

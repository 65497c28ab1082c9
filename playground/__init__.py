"""The page, and its panels for a notebook. Importing it starts no server."""

from playground.sharing.notebook import figure, show

__all__ = ["figure", "show"]

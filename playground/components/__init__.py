"""Pieces of HTML that the tabs share."""

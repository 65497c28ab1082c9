"""Medusa: the drafter, its heads and their checkpoints."""

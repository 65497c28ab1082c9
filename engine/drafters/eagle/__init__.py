"""EAGLE-3: the drafter, its layer and its checkpoints."""

"""Cheap guesses at the next tokens. Importing a drafter's module registers it."""

from engine.drafters.auto.drafter import Auto
from engine.drafters.draft_model import DraftModel
from engine.drafters.eagle.drafter import Eagle
from engine.drafters.lookup import Lookup
from engine.drafters.medusa.drafter import Medusa
from engine.drafters.mtp import MTP
from engine.drafters.store import train_command

__all__ = ["MTP", "Auto", "DraftModel", "Eagle", "Lookup", "Medusa", "train_command"]

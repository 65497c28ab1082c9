"""The automatic drafter: its sources of guesses, and what a node costs on this device."""

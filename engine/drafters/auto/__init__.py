"""The automatic drafter, and its sources of guesses."""

"""What a feature is, and the two kinds that most features extend: branching and stepwise."""

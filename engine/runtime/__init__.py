"""Running recipes: the engine, its scheduler and jobs, and replays of stored logits."""

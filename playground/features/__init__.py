"""One folder a tab. Each registers itself, and `base/` holds what they are made from."""

"""Makes draft heads for any model, from text that the model writes itself."""

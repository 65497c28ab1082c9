"""Other engines' sampler settings: what they really run, and how to say a chain to them."""

"""What a strategy is, and what it works with. Plug-ins import these from `engine.extend`."""

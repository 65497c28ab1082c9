"""Questions that take many runs or draws. Each answers in plain data, and yields as it goes."""

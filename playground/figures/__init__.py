"""Pure functions from trace data to plotly figures, as plain dicts."""

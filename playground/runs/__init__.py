"""Runs: what the server holds of them, what the browser keeps, and the work that makes them."""

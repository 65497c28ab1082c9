"""Runs in another process: plain data goes each way, and nothing depends on what stays there."""

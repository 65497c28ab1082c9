"""Measurements. Methods take turns within one run, so that their ratios can be trusted."""

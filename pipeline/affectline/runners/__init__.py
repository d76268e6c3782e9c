"""Runners compute missing keys: they decode inputs, encode them in batches and write the results."""

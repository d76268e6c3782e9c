"""Applying a trained task to files that are in none of the project's datasets."""

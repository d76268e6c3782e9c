"""Scoring written explanations by asking a language model."""

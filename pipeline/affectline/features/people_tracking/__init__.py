"""Finds a span's two main characters in its frames. Nothing here needs torch."""

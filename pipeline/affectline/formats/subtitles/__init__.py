"""Subtitle files as timed cues, and cues as spoken lines."""

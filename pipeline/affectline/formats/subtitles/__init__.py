"""Reads subtitle, ELAN and Praat files into timed cues, and cues into spoken lines."""

"""Decodes frames and audio from a span of a media file, with PyAV."""

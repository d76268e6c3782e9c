"""Frames and audio from a span of a media file, decoded with PyAV."""

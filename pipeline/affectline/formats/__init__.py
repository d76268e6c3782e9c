"""Readers of file formats: media, tables and subtitles."""

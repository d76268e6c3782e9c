"""The JSON of a command as text and tables for the terminal."""

"""Which stored results still match the project's files and settings."""

"""A comparison of systems as JSON, and as a table for a terminal or a paper."""

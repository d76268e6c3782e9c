"""The suites of many test sets."""

"""A project as one HTML page, and the pictures that the page shares with the Dagster UI."""

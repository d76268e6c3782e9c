"""Features and clips in the forms that other tools read. Needs neither torch nor Dagster."""

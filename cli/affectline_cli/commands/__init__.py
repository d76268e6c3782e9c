"""One module for each command. `--help` loads them all, so they import Dagster and decoders late."""

"""Finding which keys the store lacks, and getting them computed."""

"""Computing what the store lacks."""

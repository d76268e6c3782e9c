"""Looking after a store: what a run would do, what is damaged, and what nothing needs any more."""

"""The benchmarks of clips from dramas."""

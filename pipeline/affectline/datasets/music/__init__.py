"""The benchmarks of listeners' EDA and ratings."""

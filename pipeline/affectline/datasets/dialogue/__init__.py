"""The benchmarks of emotion recognition in conversation."""

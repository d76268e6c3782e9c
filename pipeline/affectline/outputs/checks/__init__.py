"""What is worth knowing about a run's results before trusting them."""

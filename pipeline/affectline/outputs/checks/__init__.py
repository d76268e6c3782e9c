"""Checks of a run's samples, features and scores, which say whether the results can be trusted."""

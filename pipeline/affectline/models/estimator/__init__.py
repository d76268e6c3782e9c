"""`estimator`: any classifier or regressor of scikit-learn, by name."""

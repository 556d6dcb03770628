"""What every estimator shares: its base class and the checks on its input."""

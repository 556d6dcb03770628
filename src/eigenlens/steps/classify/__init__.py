"""Estimators that learn labels."""

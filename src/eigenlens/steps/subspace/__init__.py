"""Estimators that learn a projection."""

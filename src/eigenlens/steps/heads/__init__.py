"""Estimators that answer: classifiers and galleries."""

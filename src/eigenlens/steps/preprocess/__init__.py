"""Estimators that turn images into images."""

"""Estimators that turn images into descriptors."""

"""Fitting on more pictures than memory holds."""

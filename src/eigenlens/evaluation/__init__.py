"""Measures recipes and models without flattering them."""

"""Eigenproblems, ridge systems and distances."""

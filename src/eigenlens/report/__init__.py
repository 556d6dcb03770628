"""Figures, and the HTML report that gathers them."""

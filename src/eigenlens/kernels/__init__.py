"""Compiled loops and their tables. They check nothing: call them through `eigenlens.ops`."""

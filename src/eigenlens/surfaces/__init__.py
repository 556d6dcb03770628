"""Describing and recognising textures."""

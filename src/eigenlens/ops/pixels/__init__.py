"""Sizes, grey values, tiles and views of images."""

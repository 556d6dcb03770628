"""A local web page and JSON API for one model file."""

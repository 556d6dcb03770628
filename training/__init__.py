"""The scripts that make every weight that eigenlens ships."""

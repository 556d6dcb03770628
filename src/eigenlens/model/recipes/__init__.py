"""Named pipelines, and their settings."""

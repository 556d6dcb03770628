"""Named pipelines, and the choice among them."""

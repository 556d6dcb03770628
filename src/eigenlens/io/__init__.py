"""Pictures and labels in, tables out, and where batches run."""

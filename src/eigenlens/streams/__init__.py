"""Sets of images too large to hold, and where their batches are computed."""

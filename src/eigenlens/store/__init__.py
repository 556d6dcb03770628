"""Model files, and the retired steps that old ones hold."""

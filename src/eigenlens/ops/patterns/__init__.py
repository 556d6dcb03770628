"""Local patterns, and the descriptors that count them."""

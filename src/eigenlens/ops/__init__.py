"""Arrays in, arrays out. Nothing here imports scikit-learn."""

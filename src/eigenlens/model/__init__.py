"""The one route from a picture to answers; recipes; model files; streamed fitting."""

"""How large a picture may be."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from eigenlens._machine import SharedSetting
from eigenlens._messages import InputError

MAX_PIXELS = 175_000_000
MAX_JPEG_PIXELS = 400_000_000  # past MAX_PIXELS, one is decoded at half its size


def check_size(name: object, n_pixels: int, most: int = MAX_PIXELS) -> None:
    if n_pixels > most:
        raise InputError(f"{name}: has more than the {most:,} pixels allowed. Shrink it first.")


@contextmanager
def _raised_limit() -> Iterator[None]:
    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_JPEG_PIXELS
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = before


own_size_limit = SharedSetting(_raised_limit)
"""Pillow warns of sizes that phones take, or refuses them. Check the size with `check_size`."""

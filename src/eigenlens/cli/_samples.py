"""The demo's folders, made from the real images that come with Matplotlib and scikit-learn."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_digits, load_sample_image

from eigenlens._types import Array

# Each surface's photo, and the rows and columns that show it.
_SURFACES = {
    "building": ("china.jpg", np.s_[150:342, 100:292]),
    "petals": ("flower.jpg", np.s_[130:322, 212:404]),
    "trees": ("china.jpg", np.s_[331:427, 384:640]),
}


def _write(folder: Path, samples: Iterable[tuple[str, Array]]) -> None:
    counts = Counter[str]()
    for place, pixels in samples:
        (folder / place).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / place / f"{counts[place]}.png")
        counts[place] += 1


def write_portraits(folder: Path) -> tuple[Path, Path, Path]:
    """The US Navy's portrait of Grace Hopper, an altered copy, and a photo of a flower."""
    folder.mkdir(parents=True)
    first, copy, other = (folder / f"{name}.jpg" for name in ("hopper", "altered", "flower"))
    with Image.open(str(get_sample_data("grace_hopper.jpg", False))) as portrait:
        portrait.save(first)
        turned = ImageOps.mirror(portrait).rotate(15, Image.Resampling.BICUBIC).reduce(2)
    turned.point(lambda value: value**2 / 255).save(copy, quality=50)
    Image.fromarray(load_sample_image("flower.jpg")).save(other)
    return first, copy, other


def write_digits(folder: Path) -> None:
    """The first 300 handwritten digits from 0 to 4 (Alpaydin and Kaynak 1998)."""
    digits = load_digits(n_class=5)
    places = (f"{'train' if i < 150 else 'test'}/{d}" for i, d in enumerate(digits.target[:300]))
    _write(folder, zip(places, (15 * digits.images).astype(np.uint8), strict=False))


def write_textures(folder: Path) -> None:
    """Tiles of two photos. They train and test in turn, as the squares of a chessboard do."""
    for name, (file, area) in _SURFACES.items():
        photo = load_sample_image(file)[area]
        corners = product(range(0, len(photo), 32), range(0, photo.shape[1], 32))
        tiles = (
            (("train", "test")[(y + x) // 32 % 2], photo[y : y + 32, x : x + 32])
            for y, x in corners
        )
        _write(folder, ((f"{part}/{name}", tile) for part, tile in tiles))


def write_parts(folder: Path) -> None:
    """Drawn cloth, in MVTec AD's layout. One test picture has a pulled thread."""
    random, pictures = np.random.default_rng(0), []
    for place in ["test/pulled", "test/good", *["train/good"] * 12]:
        y, x = np.mgrid[:96, :96] + random.uniform(0, 50, (2, 1, 1))
        weave = (
            125 + 28 * np.sin(0.7 * (x + y)) + 14 * np.sin(1.4 * x) + random.normal(0, 5, x.shape)
        )
        cloth = Image.fromarray(weave.astype(np.uint8))
        if place == "test/pulled":
            ImageDraw.Draw(cloth).line((25, 60, 55, 52, 70, 64), 190, 2)
        pictures.append((place, np.asarray(cloth)))
    _write(folder, pictures)

"""Labelled folders made from the real images that ship with scikit-image."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data


def _write_halves(folder: Path, label: str, images: Iterable[np.ndarray]) -> None:
    for part, half in zip(
        ("train", "test"), np.array_split(np.array(list(images)), 2), strict=True
    ):
        (folder / part / label).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(half):
            Image.fromarray(image).save(folder / part / label / f"{index}.png")


def write_textures(folder: Path, side: int) -> None:
    """Tiles of three photos: each top half trains, and each bottom half tests."""
    for name in ("brick", "grass", "gravel"):
        photo, starts = getattr(data, name)(), range(0, 512, side)
        tiles = (photo[y : y + side, x : x + side] for y in starts for x in starts)
        _write_halves(folder, name, tiles)


def write_parts(folder: Path) -> None:
    """Tiles of a photo of gravel, in MVTec AD's layout. Some test tiles get a drawn scratch."""
    photo, random = Image.fromarray(data.gravel()), np.random.default_rng(0)
    names = ["test/good", "test/scratch", *["train/good"] * 7]
    for index, (y, x) in enumerate(product(range(0, 426, 85), repeat=2)):
        tile, name = photo.crop((x, y, x + 85, y + 85)), names[index % len(names)]
        if name == "test/scratch":
            ImageDraw.Draw(tile).line(random.integers(8, 77, 6).tolist(), 245, 3)
        (folder / name).mkdir(parents=True, exist_ok=True)
        tile.save(folder / name / f"{len(list((folder / name).iterdir()))}.png")


def write_coins(folder: Path) -> None:
    """A photo of coins in two halves: one to train on with scribbles, and one with a mask."""
    from skimage import filters, segmentation

    photo = data.coins()
    seeds = np.where(photo < 30, 1, np.where(photo > 150, 2, 0))
    truth = segmentation.watershed(filters.sobel(photo), seeds).astype(np.uint8)
    strokes = np.zeros_like(truth)
    strokes[:, 40::56] = strokes[:, 41::56] = strokes[50::36] = 1
    for part, rows, mask in ("train", np.s_[:160], truth * strokes), ("test", np.s_[160:], truth):
        for name, pixels in ("images", photo), ("masks", mask):
            (folder / part / name).mkdir(parents=True)
            Image.fromarray(pixels[rows]).save(folder / part / name / "coins.png")

"""Writes the pictures for one of the tutorials into a new folder of that tutorial's name.

    pip install scikit-image
    python docs/samples.py name-people

The pictures are made from photos that come with scikit-image and Matplotlib, so nothing is
downloaded. Each tutorial credits its sources.
"""

import argparse
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

try:
    from skimage import data
except ModuleNotFoundError:
    sys.exit("The sample pictures come from scikit-image. Run: pip install scikit-image")


def portrait(person: str) -> Image.Image:
    """NASA's portrait of Eileen Collins ("collins"), or the US Navy's of Grace Hopper."""
    if person == "collins":
        return Image.fromarray(data.astronaut()).crop((105, 0, 345, 280))
    with Image.open(get_sample_data("grace_hopper.jpg", False)) as photo:
        return photo.resize((240, 280))


def scene(background: str, *prints: tuple[str, int, int, float, int]) -> Image.Image:
    """A photo with portraits laid on it, each given as (person, x, y, scale, degrees)."""
    canvas = Image.fromarray(getattr(data, background)()).convert("RGB")
    canvas = ImageOps.fit(canvas, (640, 420))
    for person, x, y, scale, degrees in prints:
        face = ImageEnhance.Brightness(portrait(person)).enhance(1 + degrees / 60)
        face = ImageOps.mirror(face) if degrees < 0 else face
        face = ImageOps.expand(ImageOps.scale(face, scale), 6, "white").convert("RGBA")
        face = face.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
        canvas.paste(face, (x, y), face)
    return canvas


def _save(path: Path, picture: Image.Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=92)


def _together() -> Image.Image:
    return scene("rocket", ("collins", 20, 40, 1.05, -8), ("hopper", 350, 70, 0.9, 7))


def write_people(folder: Path) -> None:
    """One portrait to learn from, another to add later, and two photos to ask about."""
    _save(folder / "people/Eileen Collins/portrait.jpg", portrait("collins"))
    _save(folder / "hopper.jpg", portrait("hopper"))
    _save(folder / "new/together.jpg", _together())
    _save(folder / "new/coffee.jpg", scene("coffee"))


def write_library(folder: Path) -> None:
    """Seven photos: five of one person or another, one of both, and one of neither."""
    photos = {
        "cafe": scene("coffee", ("collins", 330, 50, 1.0, 9)),
        "garden": scene("grass", ("collins", 60, 90, 0.8, -12)),
        "launch": _together(),
        "night": scene("hubble_deep_field", ("collins", 200, 40, 1.1, 3)),
        "path": scene("gravel", ("hopper", 140, 90, 0.62, -6)),
        "rocket": scene("rocket"),
        "wall": scene("brick", ("hopper", 380, 130, 0.48, 12)),
    }
    for name, photo in photos.items():
        _save(folder / f"photos/{name}.jpg", photo)
    _save(folder / "hopper.jpg", portrait("hopper"))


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
    """Tiles of a photo of gravel, in MVTec AD's layout. Some test tiles get a dark scratch."""
    photo, random = Image.fromarray(data.gravel()), np.random.default_rng(0)
    names = ["test/good", "test/scratch", *["train/good"] * 7]
    for index, (y, x) in enumerate(product(range(0, 426, 85), repeat=2)):
        tile, name = photo.crop((x, y, x + 85, y + 85)), names[index % len(names)]
        if name == "test/scratch":
            ImageDraw.Draw(tile).line(random.integers(8, 77, 6).tolist(), 10, 3)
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


def write_surfaces(folder: Path) -> None:
    """The tiles of `write_textures`, and three new ones, of which one shows none of the three."""
    write_textures(folder, 64)
    tiles = {
        "a": data.gravel()[400:464, 100:164],
        "b": np.rot90(data.brick()[350:414, 210:274]),
        "c": data.text()[60:124, 150:214],
    }
    for name, tile in tiles.items():
        _save(folder / f"new/{name}.png", Image.fromarray(tile))


TUTORIALS = {
    "name-people": write_people,
    "sort-a-library": write_library,
    "classify-surfaces": write_surfaces,
    "find-defects": lambda folder: write_parts(folder / "parts"),
    "segment": lambda folder: write_coins(folder / "coins"),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tutorial", choices=TUTORIALS)
    folder = Path(parser.parse_args(arguments).tutorial)
    if folder.exists():
        sys.exit(f"{folder} is there already. Use it, or delete it to start again.")
    TUTORIALS[folder.name](folder)
    count = sum(path.is_file() for path in folder.rglob("*"))
    print(f"Wrote {count} pictures into {folder}.")


if __name__ == "__main__":
    main()

"""Photos, people and the galleries that households make of them."""

import io
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import eigenlens as el
from training import _sets as sets

BURST = 20


def _read(path, mode):
    with Image.open(path) as picture:
        return np.asarray(picture.convert(mode))


def _frame(path, number, mode):
    """A webcam's next frame: a little moved, with new noise, and compressed."""
    rng, file = np.random.default_rng(number), io.BytesIO()
    moved = Image.fromarray(_read(path, mode)).rotate(
        rng.normal(0, 1), Image.Resampling.BICUBIC, translate=tuple(rng.normal(0, 2, 2))
    )
    values = np.asarray(moved) * rng.normal(1, 0.02) + rng.normal(0, 2, np.shape(moved))
    Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=85)
    return _read(file, mode)


class Photo(NamedTuple):
    key: tuple
    read: partial

    @classmethod
    def of(cls, path):
        return cls((path,), partial(_read, path))

    def burst(self):
        (path,) = self.key
        return [Photo((path, n), partial(_frame, path, n)) for n in range(BURST)]


@cache
def people(name):
    """The photos of each person in a folder such as "lfw/train"."""
    folders = sorted((sets.data_folder() / name).iterdir())
    return {f.name: [Photo.of(path) for path in sorted(f.iterdir())] for f in folders}


def loose(name):
    return [Photo.of(path) for path in sorted((sets.data_folder() / name).iterdir())]


def flatten(gallery):
    pairs = [(photo, label) for label, photos in gallery.items() for photo in photos]
    return [photo for photo, _ in pairs], np.array([label for _, label in pairs], object)


def drawn(source, n_people, n_photos, rng):
    chosen = {label: source[label] for label in rng.choice(list(source), n_people, replace=False)}
    return {k: [v[i] for i in rng.permutation(len(v))[:n_photos]] for k, v in chosen.items()}


def households(source, count):
    """Of 1 to 8 people with 1 to 10 photos each. In one of four, each has only a burst."""
    rng = np.random.default_rng(0)
    for number in range(count):
        gallery = drawn(source, rng.integers(1, 9), rng.integers(1, 11), rng)
        yield {k: source[k][0].burst() for k in gallery} if number % 4 == 3 else gallery


def in_masks(count=40):
    """Strangers of `lfw` with a plain mask drawn on, where their faces usually are."""

    def read(path, mode):
        picture = Image.fromarray(_read(path, mode))
        ImageDraw.Draw(picture).rounded_rectangle((82, 128, 168, 192), 24, "lightblue")
        return np.asarray(picture)

    paths = sorted((sets.data_folder() / "lfw/strangers").iterdir())[:count]
    return {path.name: [Photo((path, "mask"), partial(read, path))] for path in paths}


def unseen_fairface():
    """Rows of the faces that no weights were trained on."""
    return sets.table("fairface/test.csv") + sets.wide_faces(kept_back=True)


@cache
def in_sunglasses(count=60):
    """Model-labelled: the faces that are darkest just under both eyes, against cheeks and nose."""

    def darkness(path):
        image = el.read_image(path)
        for face in el.find_faces(image, min_face=56)[:1]:
            reach = max(face.box.width // 22, 1)
            places = face.landmarks[[6, 23, 11, 28, 36]] + reach * np.c_[[0] * 5, [1, 1, 0, 0, 0]]
            corners = np.clip(places.astype(int) - reach, 0, len(image) - 2 * reach)
            logs = [np.log(image[y:, x:][: 2 * reach, : 2 * reach].mean() + 8) for x, y in corners]
            return min(logs[2:]) - max(logs[:2])
        return -np.inf

    paths = sorted((row["path"] for row in unseen_fairface()), key=darkness)[-count:]
    return {str(path): [Photo.of(path)] for path in paths}

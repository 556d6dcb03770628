"""The `texture` recipe with no options: its accuracy, what it refuses, and what colour costs."""

import io
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks._data import data_folder
from benchmarks._timing import Quiet, duration, print_header, print_machine, print_row, race

N_DRAWS = 20


def _read(paths):
    return [np.array(Image.open(path)) for path in paths]


def _half(name):
    data = el.read_dataset(data_folder() / name)
    return _read(data.paths), data.labels


def _patches(count=150, side=64):
    """Many labels with three pictures each: neighbouring patches from each of some photos."""
    photos = sorted((data_folder() / "fddb").rglob("*.jpg"))
    photos = [p for p in _read(photos[: 2 * count]) if p.ndim == 3 and min(p.shape[:2]) >= 3 * side]
    places = [(row * side, column * side) for row in range(2) for column in range(3)]
    patches = [
        p[-2 * side :][y : y + side, x : x + side] for p in photos[:count] for y, x in places
    ]
    labels = np.arange(len(patches)) // 6
    return (patches[::2], labels[::2]), (patches[1::2], labels[1::2])


def _turned(image, degrees):
    """Turned, and cut to the central square that no angle leaves empty."""
    (height, width), half = image.shape[:2], int(min(image.shape[:2]) / 8**0.5)
    whole = cv2.warpAffine(
        image, cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), (width, height)
    )
    return whole[height // 2 - half : height // 2 + half, width // 2 - half : width // 2 + half]


def _as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _refused(model, images):
    return np.mean([answer.label is None for answer in el.predict_files(model, images)])


def _left_out(images, labels):
    """For each draw of a third of the labels, the share of their pictures that the rest refuse."""
    names, shares = np.unique(labels), []
    for seed in range(N_DRAWS):
        absent = np.isin(labels, np.random.default_rng(seed).permutation(names)[: len(names) // 3])
        known, others = ([images[i] for i in np.flatnonzero(part)] for part in (~absent, absent))
        shares.append(_refused(el.recipe("texture").fit(known, labels[~absent]), others))
    return f"{np.mean(shares):.1%} ({min(shares):.0%} to {max(shares):.0%})"


def _few(images, labels, *probes):
    shares, owns = [], [np.flatnonzero(labels == name) for name in np.unique(labels)]
    for seed in range(N_DRAWS // 4):
        chosen = np.concatenate([np.random.default_rng(seed).choice(own, 3, False) for own in owns])
        model = el.recipe("texture").fit([images[i] for i in chosen], labels[chosen])
        shares.append([_refused(model, part) for part in probes])
    return "; ".join(f"{share:.0%}" for share in np.mean(shares, 0))


def _measures(training, testing, things):
    people = things["colour photos of people"]
    (images, truth), rng = testing, np.random.default_rng(0)
    model = el.recipe("texture").fit(*training)
    grey = el.recipe("texture").set_params(describe__colour=False).fit(*training)
    darker = [np.rint(0.7 * image).astype(np.uint8) for image in images]
    jpegs = list(map(_as_jpeg, images))
    turns = [_turned(image, rng.uniform(0, 360)) for image in images]
    shares = {
        "Right label first": model.score(images, truth),
        "The same, with colour off": grey.score(images, truth),
        "Test pictures 30% darker": model.score(darker, truth),
        "Test pictures saved as JPEG, quality 90": model.score(jpegs, truth),
        "Turned at random, and cut to 70%": model.score(turns, truth),
        "Refused: test pictures": _refused(model, images),
        "Refused: the darker ones": _refused(model, darker),
        "Refused: the JPEGs": _refused(model, jpegs),
        "Refused: the turned ones": _refused(model, turns),
    } | {f"Refused: {name}": _refused(model, photos) for name, photos in things.items()}
    return {name: f"{share:.1%}" for name, share in shares.items()} | {
        "Refused: a third of the labels, left out": _left_out(*training),
        "With 3 pictures a label, refused: test pictures; people": _few(*training, images, people),
        "Colour's share": f"{model['classify'].colour_share_:g}",
    }


@el.use_jobs(1)
def _cost_of_colour():
    print_header("From a file to its answer, one thread", "JPEG", "Colour", "Grey", "Ratio")
    images, labels = _half("eurosat/train")
    greys = el.Grey().transform(images)
    models = el.recipe("texture").fit(images, labels), el.recipe("texture").fit(greys, labels)
    for across, count in (1, 300), (4, 60), (16, 8), (60, 2):
        with TemporaryDirectory() as temporary:
            folders = Path(temporary, "RGB"), Path(temporary, "L")
            for index in range(count):
                chosen = np.random.default_rng(index).integers(len(images), size=(across, across))
                mosaic = np.vstack([np.hstack([images[i] for i in row]) for row in chosen])
                for folder in folders:
                    folder.mkdir(exist_ok=True)
                    Image.fromarray(mosaic).convert(folder.name).save(folder / f"{index}.jpg")
            colour, grey = race(
                *(partial(_refused, *pair) for pair in zip(models, folders, strict=True))
            )[:2]
        times = duration(colour / count), duration(grey / count)
        print_row(f"{64 * across} x {64 * across}", *times, f"{colour / grey:.2f}")


def main():
    print_machine()
    scenes = _read(sorted((data_folder() / "fddb").rglob("*.jpg"))[-200:])
    things = {
        "grey photos of things": sorted((data_folder() / "faceless").glob("*.jpg"))[::5],
        "colour photos of people": [photo for photo in scenes if photo.ndim == 3],
    }
    sets = {f"`{n}`": (_half(f"{n}/train"), _half(f"{n}/test")) for n in ("eurosat", "kth-tips")}
    sets["Patches of 150 photos"] = _patches()
    columns = [_measures(*halves, things) for halves in sets.values()]
    print_header("Textures", "Measure", *sets)
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))
    _cost_of_colour()


if __name__ == "__main__":
    with el.listen(Quiet()):
        main()

"""Aligned crops of the training faces, each also through two other cameras, and of other things."""

from typing import NamedTuple

import numpy as np

import eigenlens as el
from eigenlens._machine import map_parallel
from eigenlens.faces._detector import TWINS
from eigenlens.faces._embedding import set_landmarks
from training import _sets as sets
from training._cameras import another_camera, in_a_studio
from training._light import light_maps

_AGE_BANDS = {"0-2": 0, "3-9": 0, "10-19": 1, "20-29": 2, "30-39": 2, "40-49": 3, "50-59": 3}


class Portraits(NamedTuple):
    crops: np.ndarray  # the faces, the same through each other camera, and then the things
    owners: np.ndarray  # each crop's face, or a number of its own for a thing
    teacher: np.ndarray  # each crop's model-labelled embedding: NaN if it has none
    groups: np.ndarray  # each face's gender, race and age band, as one number
    mean_shape: np.ndarray

    @property
    def plain(self):
        return slice(len(self.groups))

    @property
    def varied(self):
        return slice(len(self.groups), 3 * len(self.groups))

    @property
    def things(self):
        return slice(3 * len(self.groups), None)


def main_crops(paths):
    cropper = el.FaceCrop(True, min_face=56, aligned=True).fit([np.zeros((8, 8), np.uint8)])
    found = map_parallel(lambda path: cropper.find(el.read_image(path), only=0), paths)
    return [faces[0].crop if faces else None for faces in found]


def _mean_shape(crops):
    """In sides of the face, from the middle of the crop."""
    side = len(crops[0])
    points = [
        set_landmarks([crop], np.full(len(TWINS), np.nan))[0].landmarks for crop in crops[::8]
    ]
    shape = (np.nanmean(points, 0) - side * (0.5 + 0.5j)) / (0.7 * side)
    return (shape - shape[TWINS].conj()) / 2


def _lamps(mean_shape, meshes, side):
    mesh = np.mean([p - p.mean(0) for p in meshes], 0)
    points = side * (0.7 * mean_shape + (0.5 + 0.5j))
    depths = mesh[:, 2] * points.real.std() / mesh[:, 0].std()
    points = np.column_stack([points.real, points.imag, depths])
    return light_maps(points, side, 200, np.random.default_rng(0))


def portraits():
    rows = sets.table("fairface/train.csv") + sets.wide_faces()
    found = main_crops([row["path"] for row in rows])
    rows = [row for row, crop in zip(rows, found, strict=True) if crop is not None]
    plain = [crop for crop in found if crop is not None]
    shape, side = _mean_shape(plain), len(plain[0])
    meshes = sets.model_labels("fairface-wide", "landmarks")
    lamps = _lamps(shape, [meshes[row["path"]] for row in rows if row["path"] in meshes], side)
    varied = map_parallel(
        lambda i: (another_camera, in_a_studio)[i // len(plain)](
            plain[i % len(plain)], lamps, np.random.default_rng(i)
        ),
        range(2 * len(plain)),
    )
    things = el.read_images(sets.things(), (side, side))
    known = sets.model_labels("fairface", "embeddings") | sets.model_labels(
        "fairface-wide", "embeddings"
    )
    none = np.full(128, np.nan)
    teacher = [known.get(row["path"], none) for row in rows] * 3 + [none] * len(things)
    owners = np.r_[: len(rows), : len(rows), : len(rows) + len(things)]
    groups = [f"{r['label']} {r['race']} {_AGE_BANDS.get(r['age'])}" for r in rows]
    crops = np.concatenate([plain, varied, things])
    return Portraits(crops, owners, np.array(teacher), np.unique_inverse(groups)[1], shape)

"""Real images for the benchmarks, from the folder that EIGENLENS_DATA names."""

from functools import cache

import numpy as np

import eigenlens as el
from training._sets import data_folder


@cache
def load(name, size=None):
    """Images and integer labels of a folder such as "orl/train"."""
    data = el.read_dataset(data_folder() / name)
    images = el.read_images(data.paths, size) if size else [el.read_image(p) for p in data.paths]
    return images, np.unique(data.labels, return_inverse=True)[1].astype(np.int32)


@cache
def orl():
    """All 400 photos as a stack, the training half first."""
    halves = [load(f"orl/{half}", (112, 92)) for half in ("train", "test")]
    return tuple(np.concatenate(part) for part in zip(*halves, strict=True))


def faces(count, size):
    """A mixed sample of FairFace's training images."""
    images, labels = load("fairface/train", size)
    chosen = np.random.default_rng(0).permutation(len(images))[:count]
    return images[chosen], labels[chosen]


@cache
def large_image(tiles=10):
    """A mosaic of 200 x 200 texture photos."""
    photos = [image for image in load("kth-tips/train")[0] if image.shape == (200, 200)]
    chosen = np.random.default_rng(0).choice(len(photos), (tiles, tiles))
    return np.block([[photos[index] for index in row] for row in chosen])

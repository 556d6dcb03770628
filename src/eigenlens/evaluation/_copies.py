"""Finds the images of a set that are copies of each other, by pixels and by features."""

from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel
from eigenlens._types import Array
from eigenlens.io._pictures import Pictures
from eigenlens.model.streams._reading import Reading
from eigenlens.model.streams._stream import join
from eigenlens.ops.linalg._copies import FEWEST_FEATURES, Neighbourhoods, sketch
from eigenlens.ops.pixels._duplicates import (
    THUMBNAIL_SIDE,
    duplicate_groups,
    merge_groups,
    thumbnail,
)

_TOLERANCE = 0.02  # distance between thumbnails of unit length; a second JPEG save gives 0.01


def _thumbnails(_: None, pictures: Pictures) -> Array:
    def of_picture(index: int) -> Array:
        try:
            return thumbnail(pictures.decode(index, (6 * THUMBNAIL_SIDE,) * 2))
        except InputError:  # it is reported when it is read for the model
            return np.full((THUMBNAIL_SIDE,) * 2, np.nan, np.float32)

    return np.stack(map_parallel(of_picture, range(len(pictures))))


def duplicates_among(paths: Array) -> Array:
    """A group number for each file; duplicates of one picture share theirs."""
    batches = Pictures.of(paths).in_batches("Looking for duplicates", _thumbnails, None, 256)
    return duplicate_groups(join(batches, len(paths)), _TOLERANCE)


def _sketches(samples: Any) -> Any:
    """Pictures of several sizes come as a list, and cannot be compared."""
    return sketch(samples) if isinstance(samples, np.ndarray) else [np.empty(0)] * len(samples)


def copies_in(reading: Reading) -> Array:
    """Pairs of images, of shape (2, n), that are the same to the first step that learns."""
    images = np.flatnonzero(reading.has_crop)
    sketches = join(reading.stream.then(_sketches).batches("Looking for copies"), len(images))
    if isinstance(sketches, list) or sketches.shape[1] < FEWEST_FEATURES:
        return np.empty((2, 0), int)
    codes = np.unique_inverse(reading.data.labels[images])[1]
    first, second = links = Neighbourhoods.of(sketches, codes).links()
    # A label whose pictures are all the same to the model, as blank pages are, is that by nature.
    kinds = np.unique(np.c_[codes, merge_groups(len(codes), [first], [second])], axis=0)[:, 0]
    return np.asarray(images[links[:, np.bincount(kinds)[codes[first]] > 1]])

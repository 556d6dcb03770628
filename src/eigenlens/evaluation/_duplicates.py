"""Finds copies of the same picture, also when they were saved again or resized."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel, spans
from eigenlens._types import Array
from eigenlens.io._pictures import Pictures
from eigenlens.model.streams._stream import join
from eigenlens.ops.pixels._depth import without_stuck_pixels
from eigenlens.ops.pixels._resize import resize

_SIDE = 16
_TOLERANCE = 0.02  # distance between thumbnails of unit length; a second JPEG save gives 0.01
_NEIGHBOURS = 8


def _thumbnails(_: None, pictures: Pictures) -> Array:
    """Unit-length thumbnails; NaN for a bad or flat file, which is then nobody's copy."""

    def thumbnail(index: int) -> Array:
        try:
            image = without_stuck_pixels(pictures.decode(index, (6 * _SIDE, 6 * _SIDE)))
        except InputError:
            return np.full(_SIDE**2, np.nan, np.float32)
        if max(image.shape) > 32 * _SIDE:  # large pictures shrink in their own type, to save memory
            image = resize(image, (8 * _SIDE, 8 * _SIDE))
        values = resize(image.astype(np.float32), (_SIDE, _SIDE)).ravel()
        values = values - values.mean()
        return np.asarray(values / (np.linalg.norm(values) or np.nan))

    return np.stack(map_parallel(thumbnail, range(len(pictures))))


def merge_groups(n_items: int, first: Sequence[Array], second: Sequence[Array]) -> Array:
    """A group number for each item, such that the items of each pair share one."""
    ends = np.concatenate(first), np.concatenate(second)
    links = coo_array((np.ones(len(ends[0]), bool), ends), (n_items, n_items))
    return np.asarray(connected_components(links, directed=False)[1])


def duplicate_groups(paths: Array) -> Array:
    """A group number for each file; copies of one picture share theirs."""
    batches = Pictures.of(paths).in_batches("Looking for duplicates", _thumbnails, None, 256)
    thumbnails = join(batches, len(paths))
    valid = np.flatnonzero(np.isfinite(thumbnails[:, 0]))
    if not len(valid):
        return np.arange(len(paths))
    # Pooling never lengthens a distance, so a search among pooled thumbnails misses no pair.
    pooled = thumbnails.reshape(-1, 4, 4, 4, 4).sum((2, 4)).reshape(-1, 16)[valid] / 4
    neighbours = KDTree(pooled).query(pooled, _NEIGHBOURS, distance_upper_bound=_TOLERANCE)[1]
    rows, columns = np.nonzero(
        (neighbours < len(valid)) & (neighbours != np.arange(len(valid))[:, None])
    )
    first, second = valid[rows], valid[neighbours[rows, columns]]
    same = np.zeros(len(first), bool)
    for part in spans(len(first), 1 << 14):
        same[part] = (
            np.linalg.norm(thumbnails[first[part]] - thumbnails[second[part]], axis=1) <= _TOLERANCE
        )
    return merge_groups(len(paths), [first[same]], [second[same]])

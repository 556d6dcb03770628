"""Finds duplicates of a whole picture, even if saved again, resized, turned or mirrored."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops.pixels._depth import without_stuck_pixels
from eigenlens.ops.pixels._resize import resize

THUMBNAIL_SIDE = 16
_NEIGHBOURS = 8


def thumbnail(image: Array) -> Array:
    """Of unit length; NaN for a flat picture, which is then nobody's duplicate."""
    image = without_stuck_pixels(image)
    if max(image.shape) > 32 * THUMBNAIL_SIDE:  # it shrinks in its own type, to save memory
        image = resize(image, (8 * THUMBNAIL_SIDE,) * 2)
    values = resize(image.astype(np.float32), (THUMBNAIL_SIDE,) * 2)
    values = values - values.mean()
    return np.asarray(values / (np.linalg.norm(values) or np.nan))


def merge_groups(n_items: int, first: Sequence[Array], second: Sequence[Array]) -> Array:
    """A group number for each item, such that the items of each pair share one."""
    ends = np.concatenate(first), np.concatenate(second)
    links = coo_array((np.ones(len(ends[0]), bool), ends), (n_items, n_items))
    return np.asarray(connected_components(links, directed=False)[1])


def _pooled(thumbnails: Array) -> Array:
    """Pooling never lengthens a distance, so a search among pooled thumbnails misses no pair."""
    return np.asarray(thumbnails.reshape(-1, 4, 4, 4, 4).sum((2, 4)).reshape(-1, 16) / 4)


def duplicate_groups(thumbnails: Array, tolerance: float) -> Array:
    """A group number for each thumbnail. Those within the distance ``tolerance`` share theirs."""
    valid = np.flatnonzero(np.isfinite(thumbnails[:, 0, 0]))
    tree, firsts, seconds = KDTree(_pooled(thumbnails)[valid]), [valid], [valid]
    for turns, across in product(range(4), (1, -1)):
        views = np.rot90(thumbnails, turns, (1, 2))[:, :, ::across]
        found = tree.query(_pooled(views)[valid], _NEIGHBOURS, distance_upper_bound=tolerance)[1]
        rows, columns = np.nonzero(found < len(valid))
        for part in spans(len(rows), 1 << 14):
            first, second = valid[rows[part]], valid[found[rows[part], columns[part]]]
            same = np.linalg.norm(views[first] - thumbnails[second], axis=(1, 2)) <= tolerance
            firsts.append(first[same])
            seconds.append(second[same])
    return merge_groups(len(thumbnails), firsts, seconds)

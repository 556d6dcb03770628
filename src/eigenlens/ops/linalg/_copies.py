"""Finds copies: pictures that were saved again, mirrored or retaken, and their rows of features.

Descriptors have no common scale, so a copy is a row that is far nearer than the neighbours that
its label usually gives it.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import clarkson_woodruff_transform
from scipy.ndimage import uniform_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.pixels._picture import without_stuck_pixels
from eigenlens.ops.pixels._resize import resize

FEWEST_FEATURES = 32
"""Shorter rows can be equal by chance, and so are never taken for copies."""
_SKETCH = 256
_FAR, _NEAR, _MOST_COMPARED = 64, 16, 1000  # which neighbours give the scale, and among how many
# A copy lies within a share of the squared distance to the far neighbour. The share is larger where
# all neighbours are about equally far, since none of them then comes close by chance. It is smaller
# for labels of few samples, which often come from one sitting.
_LEAST_SHARE, _MOST_SHARE, _STEEPNESS = 0.03, 0.3, 30
_ROUNDING = 1e-5
_TILE = 1 << 22
THUMBNAIL_SIDE = 16
_NEIGHBOURS = 8
_DETAIL_SIDE, _RETAKE = 64, 0.04  # a squared distance, at which two patterns correlate by 0.98


def sketch(rows: Array) -> Array:
    """Short float32 rows that keep the distances, to within about a tenth of their squares."""
    flat = rows.reshape(len(rows), -1)
    if flat.shape[1] <= _SKETCH:
        return flat.astype(np.float32)
    parts = (flat[part].T.astype(np.float32) for part in spans(len(flat), 512))
    sketches = [clarkson_woodruff_transform(part, _SKETCH, 0).T for part in parts]
    return np.concatenate(sketches, dtype=np.float32)


def _squared_distances(rows: Array, others: Array) -> Iterator[tuple[slice, Array]]:
    lengths = np.square(others).sum(1)
    for part in spans(len(rows), max(_TILE // len(others), 64)):
        distances = (-2 * rows[part]) @ others.T
        distances += lengths
        distances += np.square(rows[part]).sum(1, keepdims=True)
        yield part, distances


def _reaches(points: Array, codes: Array) -> Array:
    """The squared distance within which each point's copies lie."""
    ranks, scales = np.zeros(len(points)), np.zeros((len(points), 3), np.float32)
    for own in class_members(codes, codes.max() + 1):
        compared = own[spread_sample(len(own), _MOST_COMPARED)]
        ranks[own] = rank = min(_FAR, 3 * len(compared) // 4)
        for part, distances in _squared_distances(points[own], points[compared]) if rank else ():
            distances.sort(1)
            scales[own[part]] = distances[:, [min(_NEAR, rank), rank // 2, rank]].clip(0)
    (near, middle, far), noise = scales.T, _ROUNDING * np.square(points).sum(1)
    evenness = np.median(middle[far > noise] / far[far > noise]) if (far > noise).any() else 0
    shares = evenness ** (_STEEPNESS / np.sqrt(ranks.clip(1)))
    reaches = np.minimum(shares.clip(_LEAST_SHARE) * far, _MOST_SHARE * near)
    return np.asarray(np.maximum(reaches, noise), np.float32)


class Neighbourhoods(NamedTuple):
    """Some samples, each with the space round it in which another would be its copy."""

    centre: Array
    points: Array
    codes: Array
    reaches: Array

    @classmethod
    def of(cls, sketches: Array, codes: Array) -> Neighbourhoods:
        points = sketches - (centre := sketches.mean(0))
        return cls(centre, points, codes, _reaches(points, codes))

    def take(self, chosen: Array) -> Neighbourhoods:
        return Neighbourhoods(self.centre, *(column[chosen] for column in self[1:]))

    def _copies(self) -> Iterator[tuple[int, Array]]:
        """Each sample that has copies before it, and those copies."""
        for rows in spans(len(self.points), 4096):
            earlier = self.points[: rows.stop]
            for part, distances in _squared_distances(self.points[rows], earlier):
                near = distances <= self.reaches[rows][part, None]
                for row in np.flatnonzero(np.count_nonzero(near, axis=1) > 1):
                    index = rows.start + part.start + row
                    others = np.flatnonzero(near[row, :index])
                    yield index, others[distances[row, others] <= self.reaches[others]]

    def links(self) -> Array:
        """Pairs of copies under any labels, of shape (2, n): enough of them to connect all."""
        pairs = [(index, o) for index, others in self._copies() for o in others[:_FAR]]
        return np.array(pairs, int).reshape(-1, 2).T

    def originals(self) -> Array:
        """For each sample, the earlier one of its label that it copies, or else itself."""
        originals = np.arange(len(self.points))
        for index, others in self._copies():
            own = others[(originals[others] == others) & (self.codes[others] == self.codes[index])]
            originals[index] = own.min(initial=index)
        return originals

    def hold(self, sketches: Array, codes: Array) -> Array:
        """For other samples, whether each is one of these or its copy, under the same label."""
        held = np.zeros(len(codes), bool)
        for part, distances in _squared_distances(sketches - self.centre, self.points):
            held[part] = ((distances <= self.reaches) & (codes[part, None] == self.codes)).any(1)
        return held


def detail(image: Array) -> Array:
    """A sketch of a grey picture's fine pattern, whatever its exposure. It has about length 1."""
    values = resize(image.astype(np.float32), (_DETAIL_SIDE,) * 2)
    values = values - uniform_filter(values, 3)
    return np.asarray(sketch(values[None] / (np.linalg.norm(values) or np.nan))[0])


def _first_within(points: Array, limits: Array) -> Array:
    """For each point, an earlier one that is its own first and within the limit; or else itself."""
    firsts, kept = np.arange(len(points)), list[int]()
    for index, (point, limit) in enumerate(zip(points, limits, strict=True)):
        recent = kept[-_MOST_COMPARED:]
        if len(near := np.flatnonzero(np.square(points[recent] - point).sum(1) < limit)):
            firsts[index] = recent[near[0]]
        else:
            kept.append(index)
    return firsts


def first_takes(details: Array, fewest: int) -> Array | None:
    """For each picture, the first that shows just the same, but for the camera's noise.

    Well-made parts in a fixture are alike too, so a retake must also be far nearer than most other
    scenes are. With under ``fewest`` scenes the two cannot be told apart, which gives None.
    """
    scenes = np.unique(_first_within(details, np.full(len(details), _RETAKE)))
    if len(scenes) < min(fewest, len(details)):
        return None
    others = np.nan_to_num(details[scenes[spread_sample(len(scenes), _FAR)]])
    far = [np.quantile(part, 0.75, 1) for _, part in _squared_distances(details, others)]
    return _first_within(details, np.minimum(np.concatenate(far) / 8, _RETAKE))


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

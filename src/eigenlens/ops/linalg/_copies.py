"""Finds the rows of features that are copies of each other, such as a face and its mirror image.

Descriptors have no common scale, so a copy is a row that is far nearer than the neighbours that
its label usually gives it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import clarkson_woodruff_transform

from eigenlens._parallel import spans
from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import class_members

FEWEST_FEATURES = 32
"""Shorter rows can be equal by chance, and so are never taken for copies."""
_SKETCH = 256
_NEIGHBOUR, _MOST_COMPARED = 64, 1000
# A copy lies within this share of the squared distance to that neighbour. The share is largest
# where all neighbours are about equally far, since none of them then comes close by chance.
_SHARES, _STEEPNESS = (0.03, 0.33), 11
_ROUNDING = 1e-5
_TILE = 1 << 22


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
    near, far = np.zeros((2, len(points)), np.float32)
    for own in class_members(codes, codes.max() + 1):
        compared = own[spread_sample(len(own), _MOST_COMPARED)]
        rank = min(_NEIGHBOUR, 3 * len(compared) // 4)
        for part, distances in _squared_distances(points[own], points[compared]) if rank else ():
            distances.sort(1)
            near[own[part]], far[own[part]] = distances[:, [rank // 2, rank]].T
    noise = _ROUNDING * np.square(points).sum(1)
    evenness = np.median(near.clip(0)[far > noise] / far[far > noise]) if (far > noise).any() else 0
    return np.asarray(np.maximum(np.clip(evenness**_STEEPNESS, *_SHARES) * far, noise))


class Neighbourhoods(NamedTuple):
    """Some samples, each with the space round it in which another would be its copy."""

    centre: Array
    points: Array
    codes: Array
    reaches: Array

    @classmethod
    def of(cls, sketches: Array, codes: Array) -> "Neighbourhoods":
        points = sketches - (centre := sketches.mean(0))
        return cls(centre, points, codes, _reaches(points, codes))

    def take(self, chosen: Array) -> "Neighbourhoods":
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
        pairs = [(index, o) for index, others in self._copies() for o in others[:_NEIGHBOUR]]
        return np.array(pairs, int).reshape(-1, 2).T

    def originals(self) -> Array:
        """Which samples to keep, such that each of the rest has a copy of its label among them."""
        kept = np.ones(len(self.points), bool)
        for index, others in self._copies():
            kept[index] = not (kept[others] & (self.codes[others] == self.codes[index])).any()
        return kept

    def hold(self, sketches: Array, codes: Array) -> Array:
        """For other samples, whether each is one of these or its copy, under the same label."""
        held = np.zeros(len(codes), bool)
        for part, distances in _squared_distances(sketches - self.centre, self.points):
            held[part] = ((distances <= self.reaches) & (codes[part, None] == self.codes)).any(1)
        return held

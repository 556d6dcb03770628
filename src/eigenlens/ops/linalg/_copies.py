"""Finds the rows of features that are copies of each other, such as a face and its mirror image.

Descriptors have no common scale, so a copy is a row that is far nearer than the neighbours that
its label usually gives it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import clarkson_woodruff_transform

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import class_members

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

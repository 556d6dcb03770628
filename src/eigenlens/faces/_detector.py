"""Finds faces with the cascade, and aligns each by averaging the cascade's hits around it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eigenlens._parallel import map_parallel
from eigenlens._types import Array
from eigenlens.faces._cascade import face_windows
from eigenlens.faces._detection import Detection
from eigenlens.kernels._cascade import WINDOW
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize
from eigenlens.ops.pixels._views import turned_views


class _Search(NamedTuple):
    turns: Array
    sizes: Array
    mirrored: bool


_ROUGH = _Search(np.radians([-24, -12, 0, 12, 24]), 1.15 ** np.arange(-2, 3), False)
_FINE = _Search(np.radians([-18, -12, -6, 0, 6, 12, 18]), 1.1 ** np.arange(-2, 3), True)
_VIEW = WINDOW + 8
_SURE_HITS = 80  # in the fine search
_WEAKEST = 0.35  # lower finds 1% more faces, and sees one in a quarter of pictures that have none
# Each pass: the smallest face as a share of the long side, and the turns to scan at.
_PASSES = (1 / 40, np.radians([0])), (1 / 7, np.radians([-25, -12, 12, 25]))
_WORKING_SIDE = 1920
_MOST_HITS = 4000
_MOST_CANDIDATES = 300
_ALWAYS_CHECKED = 6  # candidates; after these, one needs three hits


def _scan_level(image: Array, side: float, turns: Array) -> Array:
    """Hits (x, y, side, angle) for faces of one size."""
    height, width = image.shape
    size = max(round(height * WINDOW / side), 1), max(round(width * WINDOW / side), 1)
    level = np.pad(resize(image, size), 4, "edge")  # so that a face at the edge is found
    views = level[None]
    if turns.any():
        middle = level.shape[1] / 2, level.shape[0] / 2
        views = cast_pixels(
            turned_views(level, *middle, np.ones(len(turns)), turns, level.shape), np.uint8
        )
    view, across, down = face_windows(views)
    offsets = (across + 1j * down) * np.exp(1j * turns[view])
    x, y = (offsets.real / size[1] + 0.5) * width, (offsets.imag / size[0] + 0.5) * height
    inside = (x > 0) & (x < width) & (y > 0) & (y < height)
    hits: Array = np.column_stack([x, y, np.full(len(x), side), turns[view]])[inside]
    return hits


def _candidates(image: Array, smallest: float, turns: Array) -> Iterator[Detection]:
    """Clusters of hits over an image pyramid, the largest cluster first."""
    levels, side = [], max(1.25 * WINDOW, smallest * max(image.shape))
    source, shrunk = image, 1.0
    while side < 1.25 * min(image.shape):
        if side / shrunk > 4 * WINDOW:  # resizing from the full image each time would cost most
            source = resize(source, fit_within(source.shape, max(source.shape) // 2))
            shrunk = max(image.shape) / max(source.shape)
        levels.append((source, side / shrunk, shrunk))
        side *= 1.15
    found = map_parallel(
        lambda lv: _scan_level(lv[0], lv[1], turns) * (lv[2], lv[2], lv[2], 1), levels
    )
    hits = np.concatenate([np.empty((0, 4)), *found])[-_MOST_HITS:]
    x, y, sides, _ = hits.astype(np.float32).T
    near = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 < (0.3 * sides[:, None]) ** 2
    near &= np.abs(np.log(sides) - np.log(sides)[:, None]) < 0.5
    counts, free = near.sum(1), np.ones(len(hits), bool)
    for rank in range(_MOST_CANDIDATES):
        if not free.any():
            return
        cluster = near[np.where(free, counts, 0).argmax()] & free
        if rank >= _ALWAYS_CHECKED and cluster.sum() < 3:
            return
        yield Detection(*hits[cluster].mean(0).tolist())
        free &= ~cluster
        counts -= near[:, cluster].sum(1)


def _refine(image: Array, face: Detection, search: _Search) -> Detection:
    """The mean of all hits over turns and sizes near a face, which is steadier than any one."""
    steps = np.repeat(face.side / WINDOW * search.sizes, len(search.turns))
    angles = np.tile(face.angle + search.turns, len(search.sizes))
    views = cast_pixels(
        turned_views(image, face.x, face.y, steps, angles, (_VIEW, _VIEW)), np.uint8
    )
    index, across, down = face_windows(
        np.concatenate([views, views[:, :, ::-1]]) if search.mirrored else views
    )
    if not len(index):
        return face._replace(strength=0)
    flipped, view = np.divmod(index, len(views))
    shift = complex(
        (
            (np.where(flipped, -across, across) + 1j * down)
            * steps[view]
            * np.exp(1j * angles[view])
        ).mean()
    )
    side, angle = float(steps[view].mean()) * WINDOW, float(angles[view].mean())
    return Detection(face.x + shift.real, face.y + shift.imag, side, angle, len(index) / _SURE_HITS)


def _overlap(first: Detection, second: Detection) -> bool:
    return math.dist((first.x, first.y), (second.x, second.y)) < 0.5 * max(first.side, second.side)


def detect_faces(image: Array) -> list[Detection]:
    """The faces of a uint8 image. The main one, large, central and clear, comes first."""
    small = resize(image, fit_within(image.shape, _WORKING_SIDE))
    height, width = small.shape

    def prominence(face: Detection) -> float:
        off_centre = (face.x / width - 0.5) ** 2 + (face.y / height - 0.5) ** 2
        return face.side**2 * min(face.strength, 1) ** 2 * math.exp(-8 * off_centre)

    faces: list[Detection] = []
    for smallest, turns in _PASSES:
        for face in _candidates(small, smallest, turns):
            if any(
                f.strength >= 1 and f.side > face.side / 1.5 and _overlap(f, face) for f in faces
            ):
                continue
            rough = _refine(small, face, _ROUGH)
            if (
                rough.strength > 1 / _SURE_HITS
                and (fine := _refine(small, rough, _FINE)).strength >= _WEAKEST
            ):
                faces.append(fine)
        faces.sort(key=prominence, reverse=True)
        if faces and faces[0].strength >= 1:
            break
    kept = faces[:1]
    for face in faces[1:]:
        if face.strength >= 1 and not any(_overlap(face, other) for other in kept):
            kept.append(face)
    scale = max(image.shape) / max(small.shape)
    return [f._replace(x=f.x * scale, y=f.y * scale, side=f.side * scale) for f in kept]

"""All training pictures at all scales in one array, and views of them.

A place is two complex numbers: its centre x + iy, and its axis, whose length is a face's side
and whose angle is the clockwise tilt.
"""

import numba
import numpy as np
from PIL import Image

from training import _sets
from training._light import light_maps

WIDE, _TIGHT = 208, 119  # the side of a `fairface-wide` picture, and of `fairface`'s crop in it
_SIDE_PER_RADIUS = 2.35  # makes a frontal face fill its square
_N_LEVELS = 9
_N_LIGHTS = 400


@numba.njit(nogil=True, fastmath=True)
def _render(pixels, layouts, centres, across, down, limits, out):
    half = out.shape[1] / 2 - 0.5
    for view in range(len(out)):
        start, height, width, shrunk_y, shrunk_x = layouts[view]
        start, height, width = int(start), int(height), int(width)
        for row in range(out.shape[1]):
            line = centres[view] + down[view] * min(
                max(row - half, limits[view, 2]), limits[view, 3]
            )
            for column in range(out.shape[2]):
                at = line + across[view] * min(max(column - half, limits[view, 0]), limits[view, 1])
                x = min(max(at.real * shrunk_x - 0.5, 0), width - 1.001)
                y = min(max(at.imag * shrunk_y - 0.5, 0), height - 1.001)
                first, x, y = start + int(y) * width + int(x), x - int(x), y - int(y)
                upper = pixels[first] * (1 - x) + pixels[first + 1] * x
                lower = pixels[first + width] * (1 - x) + pixels[first + width + 1] * x
                out[view, row, column] = upper + (lower - upper) * y


def _in_surroundings(crop, other):
    """A tight crop, blended into another face's hair, shoulders and room."""
    ramp = np.clip(np.minimum(np.arange(_TIGHT), np.arange(_TIGHT)[::-1]) / 7, 0, 1)
    mask = Image.fromarray(np.uint8(255 * np.outer(ramp, ramp)))
    whole, corner = other.copy(), (WIDE - _TIGHT) // 2
    whole.paste(crop.resize((_TIGHT, _TIGHT), Image.Resampling.LANCZOS), (corner, corner), mask)
    return whole


class Atlas:
    """Pictures in order: wide faces, tight faces in borrowed surroundings, things, light maps."""

    def __init__(self):
        rng = np.random.default_rng(0)
        wide, tight = _sets.wide_faces(), _sets.table("fairface/train.csv")
        pictures = [_sets.read_grey(row["path"]) for row in wide]
        for row in tight:
            other = pictures[rng.integers(len(wide))]
            pictures.append(_in_surroundings(_sets.read_grey(row["path"]), other))
        self.n_wide, self.n_faces = len(wide), len(pictures)
        points = self._points(wide, tight)
        self._place_faces(points)
        pictures += map(_sets.read_grey, _sets.things())
        self.things = np.arange(self.n_faces, len(pictures))
        self.lights = len(pictures) + np.arange(_N_LIGHTS)
        pictures += map(Image.fromarray, light_maps(np.nanmean(points, 0), WIDE, _N_LIGHTS, rng))
        self._pack(pictures)

    @staticmethod
    def _points(wide, tight):
        """(n, 41, 3) in the wide frame; NaN where no mesh was found, as in most profiles."""
        known = _sets.model_labels("fairface-wide", "landmarks")
        for path, points in _sets.model_labels("fairface", "landmarks").items():
            known[path] = points * _TIGHT / 224 + np.array([1, 1, 0]) * ((WIDE - _TIGHT) // 2)
        return np.array([known.get(row["path"], np.full((41, 3), np.nan)) for row in wide + tight])

    def _place_faces(self, points):
        self.landmarks = points[..., 0] + 1j * points[..., 1]
        self.meshed = np.isfinite(points[:, 0, 0])
        centred = points - points.mean(1, keepdims=True)
        flat = centred[..., 0] + 1j * centred[..., 1]
        angles = np.angle((flat * np.nanmean(flat, 0).conj()).sum(1))
        # With depth, a head keeps its size as it turns.
        radii = np.sqrt(np.square(centred).sum(2).mean(1))
        self.centres, self.axes = (
            self.landmarks.mean(1),
            _SIDE_PER_RADIUS * radii * np.exp(1j * angles),
        )
        self.centres[~self.meshed] = np.nanmean(self.centres)
        self.axes[~self.meshed] = np.nanmean(np.abs(self.axes))

    def _pack(self, pictures):
        self.sizes = np.array([complex(*picture.size) for picture in pictures])
        self._layouts, data = np.empty((len(pictures), _N_LEVELS, 5)), bytearray()
        for index, picture in enumerate(pictures):
            whole = np.array(picture.size)
            for level in range(_N_LEVELS):
                size = np.maximum(np.rint(whole * 2 ** (-level / 2)), 2).astype(int)
                picture = picture.resize(tuple(size), Image.Resampling.BILINEAR)
                self._layouts[index, level] = len(data), *size[::-1], *(size / whole)[::-1]
                data += picture.tobytes()
        self._pixels = np.frombuffer(data, np.uint8)

    def render(self, pictures, centres, across, down, size, softness=0, limits=None):
        """Square float32 views. ``across`` and ``down`` are the steps from pixel to pixel.

        ``softness`` is how many levels coarser than need be to read. Past ``limits``, which are
        left, right, top and bottom in pixels from the middle, the edge repeats.
        """
        levels = np.clip(2 * np.log2(np.abs(down)) + softness, 0, _N_LEVELS - 1).astype(int)
        if limits is None:
            limits = np.tile([-1e9, 1e9], (len(centres), 2))
        out = np.empty((len(centres), size, size), np.float32)
        _render(self._pixels, self._layouts[pictures, levels], centres, across, down, limits, out)
        return out

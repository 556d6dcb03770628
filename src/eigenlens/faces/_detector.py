"""Finds faces: one network scans for candidates, a second checks them, a third sets landmarks.

A place is two complex numbers: its centre x + iy, and its axis, whose length is the face's side
and whose angle is the clockwise tilt.
"""

import cmath
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.faces._finder import SURE_SCORE, Detection
from eigenlens.kernels._convolve import LANES, convolve
from eigenlens.ops.pixels._grey import with_border
from eigenlens.ops.pixels._resize import cast_pixels
from eigenlens.ops.pixels._views import Pyramid

FACE_PIXELS = {"scan": 18, "check": 28, "landmarks": 48}
"""The side of a face in each network's view."""
_DARK = 8  # added before the logarithm, which would magnify the noise in black


def as_input(views: Array, standardised: bool) -> Array:
    """Logarithms of grey values from 0 to 255, so that a change of light only shifts them."""
    logs = np.log(views + np.float32(_DARK)) - np.float32(4.5)
    if standardised:
        logs -= logs.mean((1, 2), keepdims=True)
        logs /= logs.std((1, 2), keepdims=True) + np.float32(0.02)
    return np.asarray(logs)


class Network:
    """Unpadded convolutions with a ReLU between them.

    The outputs are a score's log odds; the shift to the face as x and y, in sides; the logarithm
    of its size; its turn; and any landmarks, as x and y.
    """

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._layers = []
        self.size, self.stride = 1, 1  # of the window that one output sees
        for index, stride in enumerate(arrays["strides"].tolist()):
            filters, biases = arrays[f"filters.{index}"], arrays[f"biases.{index}"]
            width, self.n_outputs, spare = len(filters), len(biases), (0, -len(biases) % LANES)
            padded = np.pad(filters, [(0, 0)] * 3 + [spare])
            blocks = padded.reshape(width, width * filters.shape[2], -1, LANES)
            blocks = np.ascontiguousarray(blocks.transpose(2, 0, 1, 3), np.float32)
            self._layers.append((blocks, np.pad(biases, spare).reshape(-1, LANES), stride))
            self.size, self.stride = self.size + (width - 1) * self.stride, self.stride * stride

    def __call__(self, inputs: Array) -> Array:
        """From float32 (n, height, width) to (n, rows, columns, n_outputs)."""
        values = inputs[..., None]
        for number, (filters, biases, stride) in enumerate(self._layers, 1):
            rows, columns = ((n - filters.shape[1]) // stride + 1 for n in values.shape[1:3])
            out = np.empty((len(values), rows, columns, biases.size), np.float32)
            floor = 0.0 if number < len(self._layers) else -np.inf
            convolve(np.ascontiguousarray(values, np.float32), filters, biases, stride, floor, out)
            values = out
        return values[..., : self.n_outputs]


@cache
def network(name: str) -> Network:
    return Network(load_weights(f"{name}-1"))


TWINS = np.r_[17:34, 0:17, 34:41]
"""Each landmark's counterpart in a mirror."""

# Log odds: to go on from the scan and from each check, to count as a face, and to be sure.
_SCANNED, _CHECKED, _RECHECKED, FOUND, SURE = -0.5, -2.0, -1.5, 1.0, 3.0
_LOGS = as_input(np.arange(256, dtype=np.float32), False)
_MARGIN = 7  # round each level, so that a face at the edge is found
_BAND_PIXELS = 1 << 16  # scanned at once, which keeps the layers in cache
_VIEWS_AT_ONCE = 12
# Log odds. A search tries thousands of places, so a check of just one can ask for much less.
_FAINT, _FAINT_AT_ONE_PLACE = -1.0, -2.0
_USUAL_PLACES = 300
_SIZE_ERROR = 0.8  # a face of the smallest size may be measured as this share of it
_BESIDE = np.array([[0], [2], [1], [1]])  # the rows of a cell's four neighbours, in a padded map


class Places(NamedTuple):
    centres: Array
    axes: Array
    scores: Array  # log odds
    landmarks: Array  # (n, 41) once they are set

    def take(self, chosen: Array) -> Places:
        return Places(*(column[chosen] for column in self))

    def above(self, least: float) -> Places:
        return self.take(self.scores >= least)

    def distinct(self, reach: float, ratio: float) -> Places:
        """Best first, less those within ``reach`` sides of a better one of nearly their size."""
        ranked = self.take(np.argsort(-self.scores, kind="stable"))
        sides, free = np.abs(ranked.axes), np.ones(len(self.scores), bool)
        for part in spans(len(free), 256):
            own, later = sides[part, None], slice(part.start, None)
            larger = np.maximum(own, sides[later])
            near = np.abs(ranked.centres[part, None] - ranked.centres[later]) < reach * larger
            apart = ~np.triu(near & (larger < ratio * np.minimum(own, sides[later])), 1)
            for index, row in enumerate(apart, part.start):
                if free[index]:
                    free[later] &= row
        return ranked.take(free)


def _join(parts: list[Places]) -> Places:
    return Places(*map(np.concatenate, zip(*parts, strict=True)))


def _corrected(centres: Array, axes: Array, outputs: Array) -> Places:
    pairs = np.ascontiguousarray(outputs[:, 1:]).view(np.complex64)
    landmarks = centres[:, None] + pairs[:, 2:] * axes[:, None]
    moved = centres + pairs[:, 0] * axes
    return Places(moved, axes * np.exp(pairs[:, 1]), outputs[:, 0], landmarks)


def _scan_band(pyramid: Pyramid, turns: int, band: tuple[Array, slice]) -> Places:
    (level, rows), net = band, network("scan")
    pixels = level[rows.start * net.stride : (rows.stop - 1) * net.stride + net.size]
    outputs = net(_LOGS.take(pixels)[None])[0]
    scores = np.full((len(outputs) + 2, outputs.shape[1] + 2), -np.inf, np.float32)
    scores[1:-1, 1:-1] = outputs[..., 0]
    y, x = np.nonzero(outputs[..., 0] > _SCANNED)
    peaks = outputs[y, x, 0] >= scores[y + _BESIDE, x + _BESIDE[::-1]].max(0)
    y, x, middle = y[peaks], x[peaks], complex(*level.shape[::-1]) / 2
    offsets = net.stride * (x + 1j * (y + rows.start)) + net.size * (0.5 + 0.5j) - middle
    offsets, half = offsets * 1j**turns, (middle - _MARGIN * (1 + 1j)) * 1j**turns
    across, down = pyramid.size.real / abs(2 * half.real), pyramid.size.imag / abs(2 * half.imag)
    centres = pyramid.size / 2 + across * offsets.real + 1j * down * offsets.imag
    found = outputs[y, x] * (np.arange(5) < 4)  # its guess at the tilt is too rough
    return _corrected(centres, np.full(len(x), FACE_PIXELS["scan"] * across * 1j**turns), found)


def _scan(pyramid: Pyramid, turns: int) -> Places:
    """Candidates for faces that are ``turns`` quarter turns clockwise from upright."""
    net, bands = network("scan"), []
    for level in pyramid.levels:
        padded = with_border(np.rot90(level, turns)[None], _MARGIN, np.uint8)[0]
        n_rows = (len(padded) - net.size) // net.stride + 1
        length = max(_BAND_PIXELS // (net.stride * padded.shape[1]), 32)
        bands += [(padded, rows) for rows in spans(n_rows, length)]
    found = _join(map_parallel(partial(_scan_band, pyramid, turns), bands))
    # However busy the picture, time stays in step with its area.
    return found.take(np.argsort(-found.scores)[: 64 + pyramid.levels[0].size // 400])


def run_network(name: str, pyramid: Pyramid, places: Places, mirrored: bool = True) -> Places:
    """A network's verdict on each place, averaged with that on its mirror image."""
    net = network(name)

    def outputs_for(part: slice) -> Array:
        views = pyramid.views(places.centres[part], places.axes[part] / FACE_PIXELS[name], net.size)
        views = as_input(views, True)
        outputs = net(np.concatenate([views, views[..., ::-1]]) if mirrored else views)[:, 0, 0]
        if not mirrored:
            return outputs
        plain, other = outputs[: len(views)], outputs[len(views) :]
        other[:, [1, 4]] *= -1
        if name == "landmarks":
            twins = other[:, 5:].reshape(-1, len(TWINS), 2)[:, TWINS]
            other[:, 5:] = (twins * [-1, 1]).reshape(len(views), -1)
        return np.asarray((plain + other) / 2)

    parts = map_parallel(outputs_for, spans(len(places.scores), _VIEWS_AT_ONCE))
    outputs = np.concatenate([np.empty((0, net.n_outputs), np.float32), *parts])
    return _corrected(places.centres, places.axes, outputs)


def with_landmarks(pyramid: Pyramid, checked: Places) -> Places:
    refined = run_network("landmarks", pyramid, checked)
    return refined._replace(scores=(checked.scores + refined.scores) / 2)


def _faces_at(pyramid: Pyramid, turns: int) -> Places:
    places = run_network("check", pyramid, _scan(pyramid, turns).distinct(0.2, 1.3), False)
    places = run_network("check", pyramid, places.above(_CHECKED).distinct(0.25, 1.5))
    return with_landmarks(pyramid, places.above(_RECHECKED).distinct(0.3, 1.5))


def find_places(image: Array, smallest: float, least: float = FOUND) -> Places:
    """The faces of a uint8 image, of about ``smallest`` pixels or more, with the surest first."""
    pyramid = Pyramid(image, smallest / (0.88 * FACE_PIXELS["scan"]), 10)
    if not pyramid.levels:
        return Places(np.empty(0), np.empty(0), np.empty(0), np.empty((0, len(TWINS))))
    found = [_faces_at(pyramid, 0).above(least)]
    if not (found[0].scores >= SURE).any():
        found += [_faces_at(pyramid, turns).above(SURE) for turns in (1, 2, 3)]
    return _join(found).distinct(0.42, 3)


@cache
def _framing() -> dict[str, Array]:
    arrays = load_weights("framing-1")
    return {name: array.view(np.complex64) for name, array in arrays.items()}


def squared(face: Detection) -> Detection:
    """The square that framings are measured in: a fifth larger, and set by the landmarks."""
    assert face.landmarks is not None
    points = face.landmarks @ [1, 1j]
    shift, axis = ((points - points.mean()) @ _framing()["square"]).tolist()
    middle = complex(points.mean()) + shift
    return face._replace(x=middle.real, y=middle.imag, side=abs(axis), angle=cmath.phase(axis))


def detect_faces(image: Array, smallest: float, *, faint: bool = False) -> list[Detection]:
    """The faces of a uint8 image. The main one, large, central and clear, comes first."""
    least = _FAINT if faint else FOUND
    places = find_places(image, smallest, least)
    sides = np.abs(places.axes)
    # The more places a picture has for a face of some size, the likelier a false one is.
    bars = least + np.log(np.maximum(image.size / sides**2 / _USUAL_PLACES, 1)) / 2
    is_clear = places.scores >= np.minimum(bars, SURE)
    places = places.take(is_clear & (sides >= _SIZE_ERROR * smallest))
    x, y, axes = places.centres.real, places.centres.imag, places.axes
    strengths = 1 / (1 + np.exp(-places.scores)) / SURE_SCORE
    off_centre = (x / image.shape[1] - 0.5) ** 2 + (y / len(image) - 0.5) ** 2
    prominence = np.abs(axes) ** 2 * np.exp(np.minimum(places.scores - SURE, 0) - 8 * off_centre)
    rows = np.column_stack([x, y, np.abs(axes), np.angle(axes), strengths]).tolist()
    points = np.stack([places.landmarks.real, places.landmarks.imag], 2)
    return [Detection._make([*rows[i], points[i]]) for i in np.argsort(-prominence, kind="stable")]


def has_face_at(image: Array, x: float, y: float, side: float, *, faint: bool) -> bool:
    """Whether a uint8 image has an upright face whose `squared` is about this one."""
    shift, size = _framing()["typical"].tolist()
    side /= abs(size)
    y -= shift.imag * side
    if (bright := np.percentile(image[:: len(image) // 64 + 1], 98)) < 100:
        image = cast_pixels(image * np.float32(200 / max(bright, 8)), np.uint8)
    shrink = max(side / FACE_PIXELS["landmarks"], 1)
    pyramid = Pyramid(image, shrink, max(min(image.shape) / shrink / 2.5, 1))
    guess = Places(np.array([complex(x, y)]), np.array([side + 0j]), np.zeros(1), np.zeros((1, 0)))
    face = run_network("check", pyramid, guess)
    if face.scores[0] < SURE:
        face = with_landmarks(pyramid, face)
    near = abs(face.centres[0] - complex(x, y)) < side / 3 and 0.7 < abs(face.axes[0]) / side < 1.4
    return bool(near and face.scores[0] >= (_FAINT_AT_ONE_PLACE if faint else FOUND))

"""Finds faces: one network scans for candidates, a second checks them, a third sets landmarks.

A place is two complex numbers: its centre x + iy, and its axis, whose length is the face's side
and whose angle is the clockwise tilt.
"""

import cmath
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.faces._finder import SURE_SCORE, Detection
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._convolve import pack_layers, run_layers
from eigenlens.kernels._places import find_peaks, keep_distinct, look_up_rows, standardise
from eigenlens.ops.pixels._resize import cast_pixels
from eigenlens.ops.pixels._views import Pyramid

FACE_PIXELS = {"scan": 18, "check": 28, "landmarks": 48}
"""The side of a face in each network's view."""
_DARK = 8  # added before the logarithm, which would magnify the noise in black


def as_input(views: Array, standardised: bool, mirrored: bool = False) -> Array:
    """Logarithms of grey values from 0 to 255, so that a change of light only shifts them.

    With ``mirrored``, the mirror images of standardised views follow them.
    """
    logs = np.log(views + np.float32(_DARK), dtype=np.float32, order="C")
    if not standardised:
        return np.asarray(logs - np.float32(4.5))
    standardise(logs, 0.02, out := np.empty((len(logs) << mirrored, *logs.shape[1:]), np.float32))
    return out


class Network:
    """Unpadded convolutions with a ReLU between them.

    The outputs are a score's log odds; the shift to the face as x and y, in sides; the logarithm
    of its size; its turn; and any landmarks, as x and y.
    """

    def __init__(self, arrays: dict[str, Array]) -> None:
        strides = enumerate(arrays["strides"].tolist())
        layers = [(arrays[f"filters.{i}"], arrays[f"biases.{i}"], stride) for i, stride in strides]
        self._packed, self.n_outputs = pack_layers(layers), len(layers[-1][1])
        self.size, self.stride = 1, 1  # of the window that one output sees
        for filters, _, stride in layers:
            self.size, self.stride = (
                self.size + (len(filters) - 1) * self.stride,
                self.stride * stride,
            )

    def __call__(self, inputs: Array) -> Array:
        """From float32 (n, height, width) to (n, rows, columns, n_outputs)."""
        values = np.ascontiguousarray(inputs, np.float32)[..., None]
        return run_layers(values, *self._packed)[..., : self.n_outputs]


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
_VIEWS_AT_ONCE = 24
# Log odds. A search tries thousands of places, so a check of just one can ask for much less.
_FAINT, _FAINT_AT_ONE_PLACE = -1.0, -2.0
_USUAL_PLACES = 300
_SIZE_ERROR = 0.8  # a face of the smallest size may be measured as this share of it
_GLANCE_PIXELS = 50_000  # of a level; up to three larger ones are passed over at first
# Where each output lies for a mirror image, and its sign there.
_MIRROR = np.array(
    [np.r_[:5, 5 + (2 * TWINS[:, None] + [0, 1]).ravel()], [1, -1, 1, 1, -1, *[-1, 1] * len(TWINS)]]
)


class Places(NamedTuple):
    centres: Array
    axes: Array
    scores: Array  # log odds
    landmarks: Array  # (n, 41) once they are set

    def take(self, chosen: Array | slice) -> Places:
        return Places(*(column[chosen] for column in self))

    def above(self, least: float) -> Places:
        return self.take(self.scores >= least)

    def distinct(self, reach: float, ratio: float) -> Places:
        """Best first, less those within ``reach`` sides of a better one of nearly their size."""
        order, free = np.argsort(-self.scores, kind="stable"), np.ones(len(self.scores), bool)
        if len(order) > 1:
            keep_distinct(self.centres[order], np.abs(self.axes[order]), reach, float(ratio), free)
        return self.take(order[free])


def _join(parts: list[Places]) -> Places:
    return Places(*map(np.concatenate, zip(*parts, strict=True)))


def _corrected(centres: Array, axes: Array, outputs: Array) -> Places:
    pairs = np.ascontiguousarray(outputs[:, 1:]).view(np.complex64)
    landmarks = centres[:, None] + pairs[:, 2:] * axes[:, None]
    moved = centres + pairs[:, 0] * axes
    return Places(moved, axes * np.exp(pairs[:, 1]), outputs[:, 0], landmarks)


def _scan_band(band: tuple[Array, slice]) -> Array:
    """For each peak: four outputs, its cell as x and y, and the level's width and height."""
    (level, rows), net = band, network("scan")
    height = (rows.stop - rows.start - 1) * net.stride + net.size
    logs = np.empty((1, height, level.shape[1] + 2 * _MARGIN), np.float32)
    look_up_rows(readonly(level), _LOGS, rows.start * net.stride, _MARGIN, logs[0])
    outputs = net(logs)[0]
    found = np.empty((outputs.shape[0] * outputs.shape[1], 8), np.float32)
    found = found[: find_peaks(outputs, _SCANNED, found)]
    found[:, 5] += rows.start
    found[:, 6:] = level.shape[::-1]
    return found


def _scan(pyramid: Pyramid, turns: int, levels: list[Array]) -> Places:
    """Candidates for faces that are ``turns`` quarter turns clockwise from upright."""
    net, bands = network("scan"), []
    for level in levels:
        level = np.ascontiguousarray(np.rot90(level, turns)) if turns else level
        n_rows = (len(level) + 2 * _MARGIN - net.size) // net.stride + 1
        length = max(_BAND_PIXELS // (net.stride * level.shape[1]), 32)
        bands += [(level, rows) for rows in spans(n_rows, length)]
    found = np.concatenate(map_parallel(_scan_band, bands))
    # However busy the picture, time stays in step with its area.
    found = found[np.argsort(-found[:, 0])[: 64 + levels[0].size // 400]]
    cells, sizes = (found[:, 4:].astype(float).view(complex)).T
    offsets = (net.stride * cells + (net.size / 2 - _MARGIN) * (1 + 1j) - sizes / 2) * 1j**turns
    sizes = sizes * 1j**turns
    across, down = pyramid.size.real / abs(sizes.real), pyramid.size.imag / abs(sizes.imag)
    centres = pyramid.size / 2 + across * offsets.real + 1j * down * offsets.imag
    found[:, 4] = 0  # the scan's guess at the tilt is too rough
    return _corrected(centres, FACE_PIXELS["scan"] * across * 1j**turns, found[:, :5])


def views_for(name: str, pyramid: Pyramid, places: Places) -> Array:
    return pyramid.views(places.centres, places.axes / FACE_PIXELS[name], network(name).size)


def judge(name: str, views: Array, places: Places, mirrored: bool = True) -> Places:
    """A network's verdict on each place's view, averaged with that on its mirror image."""
    net = network(name)
    outputs = net(as_input(views, True, mirrored))[:, 0, 0]
    if mirrored:
        columns, signs = _MIRROR[:, : net.n_outputs]
        outputs = (outputs[: len(views)] + outputs[len(views) :, columns] * signs.astype("f")) / 2
    return _corrected(places.centres, places.axes, outputs)


def run_network(name: str, pyramid: Pyramid, places: Places, mirrored: bool = True) -> Places:
    def verdicts(part: slice) -> Places:
        own = places.take(part)
        return judge(name, views_for(name, pyramid, own), own, mirrored)

    if len(places.scores) <= _VIEWS_AT_ONCE:
        return verdicts(slice(None))
    return _join(map_parallel(verdicts, spans(len(places.scores), _VIEWS_AT_ONCE)))


def with_landmarks(pyramid: Pyramid, checked: Places) -> Places:
    refined = run_network("landmarks", pyramid, checked)
    return refined._replace(scores=(checked.scores + refined.scores) / 2)


def _faces_at(pyramid: Pyramid, turns: int, levels: list[Array]) -> Places:
    places = run_network("check", pyramid, _scan(pyramid, turns, levels).distinct(0.2, 1.3), False)
    places = run_network("check", pyramid, places.above(_CHECKED).distinct(0.25, 1.5))
    return with_landmarks(pyramid, places.above(_RECHECKED).distinct(0.3, 1.5))


def find_places(image: Array, smallest: float, least: float = FOUND) -> Places:
    """The faces of a uint8 image, of about ``smallest`` pixels or more, with the surest first."""
    pyramid = Pyramid(image, smallest / (0.88 * FACE_PIXELS["scan"]), 10)
    if not (levels := pyramid.levels):
        return Places(np.empty(0), np.empty(0), np.empty(0), np.empty((0, len(TWINS))))
    found = [_faces_at(pyramid, 0, levels).above(least)]
    # Most pictures without an upright face have none, so the other turns get a glance first.
    coarse = levels[min(sum(level.size > _GLANCE_PIXELS for level in levels), 3, len(levels) - 1) :]
    for turns in () if (found[0].scores >= SURE).any() else (1, 2, 3):
        faces = _faces_at(pyramid, turns, coarse)
        if len(coarse) < len(levels) and (faces.scores >= FOUND).any():
            faces = _faces_at(pyramid, turns, levels)
        found.append(faces.above(SURE))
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
    sample = image[:: len(image) // 64 + 1]
    if np.count_nonzero(sample >= 100) < 0.02 * sample.size:
        bright = np.percentile(sample, 98)
        image = cast_pixels(image * np.float32(200 / max(bright, 8)), np.uint8)
    shrink = max(side / FACE_PIXELS["landmarks"], 1)
    pyramid = Pyramid(image, shrink, max(min(image.shape) / shrink / 2.5, 1))
    guess = Places(np.array([complex(x, y)]), np.array([side + 0j]), np.zeros(1), np.zeros((1, 0)))
    face = run_network("check", pyramid, guess)
    if face.scores[0] < SURE:
        face = with_landmarks(pyramid, face)
    near = abs(face.centres[0] - complex(x, y)) < side / 3 and 0.7 < abs(face.axes[0]) / side < 1.4
    return bool(near and face.scores[0] >= (_FAINT_AT_ONE_PLACE if faint else FOUND))

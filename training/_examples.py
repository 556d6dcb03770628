"""Faces and other things as a network sees them: moved, cut, covered, blurred and badly lit."""

from typing import NamedTuple

import numpy as np

from eigenlens.faces._detector import TWINS
from training._atlas import WIDE


class Places(NamedTuple):
    pictures: np.ndarray
    centres: np.ndarray
    axes: np.ndarray
    mirrored: np.ndarray

    def take(self, indices):
        return Places(*(column[indices] for column in self))

    def moved(self, shifts, changes):
        """By shifts in sides, and by the logarithms of size and turn, as seen in each view."""
        shifts = np.where(self.mirrored, -shifts.conj(), shifts)
        changes = np.where(self.mirrored, changes.conj(), changes)
        return self._replace(
            centres=self.centres + shifts * self.axes, axes=self.axes * np.exp(changes)
        )

    def steps(self, face_pixels):
        """From one pixel of a view to the next, across and down."""
        return np.where(
            self.mirrored, -1, 1
        ) * self.axes / face_pixels, 1j * self.axes / face_pixels


def join(*parts):
    return Places(*map(np.concatenate, zip(*parts, strict=True)))


def normal(rng, count, real, imaginary):
    return np.clip(rng.normal(size=(2, count)), -2.5, 2.5).T @ [real, 1j * imaginary]


def faces(atlas, rng, count):
    """Real surroundings and profiles are scarce, so they are drawn more often."""
    weights = np.where(np.arange(atlas.n_faces) < atlas.n_wide, 2, 1) * (2.0 - atlas.meshed)
    chosen = rng.choice(atlas.n_faces, count, p=weights / weights.sum())
    return Places(chosen, atlas.centres[chosen], atlas.axes[chosen], rng.random(count) < 0.5)


def anywhere(atlas, rng, count):
    """Places in things, in people upside down or sideways, and on upright people's bodies."""
    kind = rng.choice(3, count, p=[0.6, 0.17, 0.23])
    pictures = np.where(
        kind, rng.integers(atlas.n_wide, size=count), rng.choice(atlas.things, count)
    )
    sizes, (x, y) = atlas.sizes[pictures], rng.uniform(0.1, 0.9, (2, count))
    x, y = np.where(kind == 2, (x + 0.5) / 2, x), np.where(kind == 2, 0.3 + 0.7 * y, y)
    largest = np.where(kind, WIDE / 2, np.minimum(sizes.real, sizes.imag))
    sides = 18 * (largest / 18) ** (rng.random(count) ** 1.5)
    # Things seen from too close are mere blurs, and so are faces that are out of focus.
    sides = np.where(rng.random(count) < 0.1, rng.uniform(6, 18, count), sides)
    any_turn = rng.uniform(-np.pi, np.pi, count)
    quarters = np.pi / 2 * rng.choice([0, 0, 0, 1, 2, 3], count)
    angles = np.choose(
        kind,
        [
            np.where(rng.random(count) < 0.4, any_turn, quarters),
            np.pi + any_turn / 1.8,
            any_turn / 6,
        ],
    )
    centres = x * sizes.real + 1j * y * sizes.imag
    return Places(pictures, centres, sides * np.exp(1j * angles), rng.random(count) < 0.5)


def surely_faceless(atlas, places):
    """Beside a portrait's own face there may be others, which nobody has marked."""
    sizes, own = atlas.sizes[places.pictures], np.minimum(places.pictures, atlas.n_faces - 1)
    x, y = places.centres.real, places.centres.imag
    inside = (x > 0) & (x < sizes.real) & (y > 0) & (y < sizes.imag) & (np.abs(places.axes) > 4)
    offsets, ratios = (
        (places.centres - atlas.centres[own]) / atlas.axes[own],
        places.axes / atlas.axes[own],
    )
    on_body = (np.abs(offsets.real) < 0.62) & (offsets.imag > -0.75)
    missed = (np.abs(ratios) < 0.5) | (np.abs(offsets) > 0.55 * np.maximum(np.abs(ratios), 1))
    turned = np.abs(np.angle(ratios)) > np.radians(75)
    return inside & ((places.pictures >= atlas.n_faces) | turned | (on_body & missed))


class Examples:
    def __init__(self, atlas, rng, size, face_pixels):
        self.atlas, self.rng, self.size, self.face_pixels = atlas, rng, size, face_pixels
        line = (np.arange(size, dtype=np.float32) - (size - 1) / 2) / face_pixels
        self._x, self._y = line[None, None], line[None, :, None]
        self._noise = rng.normal(size=(512, size, size)).astype(np.float32)

    def plain(self, places, size=None):
        steps = places.steps(self.face_pixels)
        return self.atlas.render(*places[:2], *steps, size or self.size)

    def _some(self, count, share):
        return np.flatnonzero(self.rng.random(count) < share)

    def _each(self, count, low, high):
        return self.rng.uniform(low, high, (count, 1, 1)).astype(np.float32)

    def _limits(self, middles):
        """Where the picture ends: nowhere, tightly round the face, or through one side of it."""
        rng, count = self.rng, len(middles)
        reach = np.full((count, 4), 1e3)
        tight, cut = self._some(count, 0.17), self._some(count, 0.12)
        reach[tight] = rng.uniform(0.35, 0.7, (len(tight), 1)) + rng.uniform(
            0, 0.1, (len(tight), 4)
        )
        reach[cut, rng.integers(4, size=len(cut))] = rng.uniform(0.15, 0.7, len(cut))
        centres = np.column_stack([middles.real, middles.real, middles.imag, middles.imag])
        return (centres + reach * [-1, 1, -1, 1]) * self.face_pixels

    def _cover(self, views):
        chosen = self._some(len(views), 0.3)
        count = len(chosen)
        others = anywhere(self.atlas, self.rng, count)
        angle, distance = self._each(count, -np.pi, np.pi), self._each(count, 0.25, 0.75)
        along = self._x * np.cos(angle) + self._y * np.sin(angle) - distance
        beside = self._y * np.cos(angle) - self._x * np.sin(angle)
        radius = np.square(along / (distance * self._each(count, 0.4, 0.95)))
        radius += np.square(beside / self._each(count, 0.12, 0.7))
        cover = self.plain(others._replace(axes=others.axes * self.rng.uniform(0.3, 1, count)))
        views[chosen] += np.clip(5 * (1.1 - radius), 0, 1) * (cover - views[chosen])

    def _expose(self, views):
        count = len(views)
        ramp = self._x * self._each(count, -1, 1) + self._y * self._each(count, -0.7, 0.7)
        views *= np.exp(ramp * 1.5 * self._each(count, 0, 1) ** 4)
        views = 255 * (views / 255) ** np.exp(self._each(count, -0.35, 0.35))
        haze = 0.5 * self._each(count, 0, 1) ** 5
        views += haze * (views.mean((1, 2), keepdims=True) - views)
        views *= np.exp(self._each(count, -0.3, 0.4) - 1.8 * self._each(count, 0, 1) ** 7)
        views += self._noise[self.rng.integers(512, size=count)] * 5 * self._each(count, 0, 1) ** 5
        return np.clip(views, 0, 255)

    def varied(self, found, others):
        """Views of places near faces and then of others, and what to predict for the faces.

        That is the shift to the face, the change of size and turn, and the landmarks.
        """
        rng, atlas, places = self.rng, self.atlas, join(found, others)
        count, n_faces = len(places.pictures), len(found.pictures)
        stretch = np.exp(rng.normal(0, 0.05, count))
        across, down = places.steps(self.face_pixels)
        across = across * stretch
        points = np.column_stack([atlas.centres[found.pictures], atlas.landmarks[found.pictures]])
        points = (points - found.centres[:, None]) / found.axes[:, None]
        points[found.mirrored] = -points[found.mirrored].conj()[:, np.r_[0, TWINS + 1]]
        points = points.real / stretch[:n_faces, None] + 1j * points.imag
        changes = np.log(atlas.axes[found.pictures] / found.axes)
        changes = np.where(found.mirrored, changes.conj(), changes)

        limits = self._limits(np.r_[points[:, 0], normal(rng, count - n_faces, 0.05, 0.05)])
        blurred = rng.random(count) < np.where(np.arange(count) < n_faces, 0.3, 0.15)
        coarsest = 2 * np.log2(self.face_pixels / 7)
        softness = rng.uniform(-0.5, 0.7, count) + blurred * rng.uniform(0, coarsest, count)
        views = atlas.render(*places[:2], across, down, self.size, softness, limits)
        lit = self._some(n_faces, 0.14 * atlas.meshed[found.pictures])
        lamps = rng.choice(atlas.lights, len(lit))
        steps = across[lit], down[lit]
        views[lit] *= (
            atlas.render(lamps, found.centres[lit], *steps, self.size, 0, limits[lit]) / 200
        )
        self._cover(views)
        return self._expose(views), np.column_stack([points[:, 0], changes, points[:, 1:]])

"""Learns an anomaly map from good pictures, and from flaws that it draws on them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from scipy.ndimage import label, maximum_filter

from eigenlens._machine import map_parallel
from eigenlens._messages import progress
from eigenlens._types import Array
from eigenlens.kernels._cells import farthest_points
from eigenlens.ops._arrays import spread_sample
from eigenlens.surfaces._anomaly import BANK, FAR, MEMBERS, N_AXES, N_COMPARED, AnomalyMap, Window
from eigenlens.surfaces._dense import (
    CELL,
    N_ENERGIES,
    cell_features,
    cell_grid,
    learn_all_filters,
    pyramid,
    shadow_offset,
)
from eigenlens.surfaces._flaws import Painter
from eigenlens.surfaces._network import Learner, logits
from eigenlens.surfaces._pose import contrast_with_background, small_grey

_CANDIDATES = 12_000  # cells, from which a bank is chosen
_COLOUR_SPREAD = 0.3
_PLACE_WEIGHT = 25  # of a cell's place in its distances, if places explained all of the features
_FLAW_AREA = 9_000  # pixels of good picture for each drawn flaw
_N_FLAWS, _MOST_DRAWINGS, _CELLS_A_FLAW = 2000, 500, 12
_GOOD_CELLS, _GOOD_CELLS_A_DRAWING = 48_000, 200
_N_STEPS, _BATCH = 480, (128, 160, 96)  # flawed cells, good ones, and hard good ones
_N_SEARCHES, _HARD = 6, 120  # each search for hard cells takes one good cell in so many
_in_parallel = partial(map_parallel, uses_blas=True)


def _projection(features: Array) -> Array:
    """Onto one level's principal axes. They are whitened softly, since the last are noise."""
    # Colours are whitened first, or a hue that no good picture has would lie on no axis.
    covariance, weights = np.cov(features, rowvar=False), np.eye(features.shape[1])
    variances, axes = np.linalg.eigh(covariance[N_ENERGIES:, N_ENERGIES:])
    weights[N_ENERGIES:, N_ENERGIES:] = _COLOUR_SPREAD * axes / np.sqrt(variances + 1e-5)
    variances, axes = np.linalg.eigh(weights.T @ covariance @ weights)
    variances, axes = variances[::-1][:N_AXES], axes[:, ::-1][:, :N_AXES]
    matrix = weights @ axes / np.sqrt(variances + 0.05 * variances.mean() + 1e-4)
    return np.vstack([matrix, -features.mean(0) @ matrix], dtype=np.float32)


def _layout_share(coordinates: Array, places: Array) -> float:
    """How much of one level's variance the cells' places explain."""
    codes = np.unique_inverse(np.floor(24 * places) @ [1, 100])[1]
    counts, own = np.bincount(codes), coordinates[:, :N_COMPARED]
    between = sum((np.bincount(codes, axis - axis.mean()) ** 2 / counts).sum() for axis in own.T)
    chance = min(len(counts) / len(codes), 0.9)
    return max(float(between / (len(own) * own.var(0).sum() + 1e-9) - chance) / (1 - chance), 0)


def _learn_good_cells(windows: Sequence[Window]) -> tuple[AnomalyMap, list[Array]]:
    """All but the classifiers, and the windows' coordinates."""
    few = [windows[index].pixels for index in spread_sample(len(windows), 24)]
    random, offset = np.random.default_rng(0), shadow_offset(few)
    pyramids = [pyramid(pixels, offset) for pixels in few]
    filters = learn_all_filters(pyramids, random)
    features = _in_parallel(lambda levels: cell_features(levels, filters), pyramids)
    rows = np.hstack([own.reshape(len(own), -1, own.shape[3])[:, ::3] for own in features])
    ones = np.ones(len(rows), np.float32)
    model = AnomalyMap(offset, filters, np.array([*map(_projection, rows)]), ones, ones, ones, [])
    known = _in_parallel(lambda window: model.coordinates(window.pixels), windows)
    counts = [own[0, ..., 0].size for own in known]
    shown = np.sort(random.permutation(sum(counts))[:_CANDIDATES])
    coordinates = np.hstack([own.reshape(len(own), -1, N_AXES) for own in known])[:, shown]
    places = np.vstack([window.places.reshape(-1, 2) for window in windows])[shown]
    owners = np.repeat([window.owner for window in windows], counts)[shown]
    shares = np.array([_layout_share(own, places) for own in coordinates], np.float32)
    points = (model := replace(model, place_weights=_PLACE_WEIGHT * shares)).points(
        coordinates, places
    )
    chosen = np.empty((len(points), BANK), np.int64)
    _in_parallel(lambda i: farthest_points(points[i].T.copy(), chosen[i]), range(len(points)))
    banks = np.take_along_axis(points, chosen[..., None], 1)
    model = replace(model, banks=banks, owners=owners[chosen])
    held_out = [model.distances(points[:, owners == owner], owner) for owner in set(owners)]
    return replace(model, units=np.quantile(np.vstack(held_out), 0.95, 0) + np.float32(0.1)), known


def _mirror_axes(model: AnomalyMap, windows: Sequence[Window]) -> list[int]:
    """The axes along which a mirror image of a good picture looks as good."""

    def ratio(window: Window, axis: int) -> float:
        mirrored = window._replace(pixels=np.flip(window.pixels, axis))
        return float(model.rows(mirrored)[1].mean() / (model.rows(window)[1].mean() + 1e-6))

    few = [windows[index] for index in spread_sample(len(windows), 5)]
    return [axis for axis in (0, 1) if np.median([ratio(own, axis) for own in few]) < 1.08]


def _draw_on(
    model: AnomalyMap, window: Window, mirrors: list[int], on_part: bool, seed: int
) -> tuple[Array, Array]:
    """The rows of flawed cells, and of some that the flaws left alone."""
    random = np.random.default_rng(seed)
    pixels = np.flip(
        np.atleast_3d(window.pixels), tuple(compress(mirrors, random.integers(2, size=2)))
    )
    exposed = np.minimum(pixels * np.float32(math.exp(random.normal(0, 0.15))), 255, order="C")
    painter, (height, width, _) = Painter(exposed, model.offset, random), pixels.shape
    grid = cell_grid(pixels.shape)
    weights: Array = np.ones(grid)
    if on_part:  # few flaws are wasted on the background
        weights = np.minimum(contrast_with_background(small_grey(pixels, grid)), 0.2, dtype=float)
    weights = (weights + 0.01).ravel()
    count = math.ceil(height * width / _FLAW_AREA)
    for cell in random.choice(len(weights), count, p=weights / weights.sum()):
        y, x = np.multiply(divmod(cell, grid[1]), CELL) + random.integers(CELL, size=2)
        painter.draw(min(y, height - 1), min(x, width - 1))
    squares = np.pad(painter.change**2, [(0, -n % CELL) for n in (height, width)])
    change = np.sqrt(squares.reshape(grid[0], CELL, -1).mean(1).reshape(*grid, CELL).mean(2))
    nearby = maximum_filter(change, 3)
    flaws = label((change > 0.028) & (change > 0.4 * nearby), np.ones((3, 3)))[0].ravel()
    # A large flaw counts for no more than a small one.
    is_kept = random.random(len(flaws)) < _CELLS_A_FLAW / np.bincount(flaws)[flaws]
    flawed = np.flatnonzero(is_kept & (flaws > 0))
    good = random.permutation(np.flatnonzero(nearby < 0.004))[:_GOOD_CELLS_A_DRAWING]
    rows = model.rows(window._replace(pixels=painter.pixels), np.r_[flawed, good])[0]
    return rows[: len(flawed)], rows[len(flawed) :]


def _teach(flawed: Array, good: Array, seed: int) -> list[Array]:
    """The good cells that have looked most like flaws are shown more often.

    They stay among the hard ones once they are learned, or they would be forgotten again.
    """
    random, learner = np.random.default_rng(seed), Learner(good.shape[1], 2, _N_STEPS, seed)
    classes, hard = np.repeat([1, 0, 0], _BATCH), good[:0]
    for step in range(_N_STEPS):
        if step % (_N_STEPS // _N_SEARCHES) == _N_STEPS // 12:
            leads = logits(learner.layers, good) @ [1, -1]
            hard = np.vstack([hard, good[np.argsort(leads)[: len(good) // _HARD + 1]]])
        pools = zip((flawed, good, hard if len(hard) else good), _BATCH, strict=True)
        rows = np.vstack([own[random.integers(len(own), size=n)] for own, n in pools])
        learner.step(rows, classes)
    return learner.layers


class Lesson:
    """The cells of good pictures and of drawn flaws, from which an `AnomalyMap` is taught.

    The owners count from 0. Classifier k never sees those that leave k when divided by `MEMBERS`.
    """

    def __init__(self, windows: Sequence[Window], on_part: bool) -> None:
        progress("Learning the good pictures")
        model, known = _learn_good_cells(windows)
        self._model, mirrors = model, _mirror_axes(model, windows)

        def good_rows(index: int) -> Array:
            cells = np.random.default_rng(index).permutation(known[index][0, ..., 0].size)
            return model.rows(windows[index], cells[: _GOOD_CELLS // len(windows)], known[index])[0]

        owners = [window.owner for window in windows]
        self._good = [*zip(owners, _in_parallel(good_rows, range(len(windows))), strict=True)]
        progress("Learning from drawn flaws")
        area = np.mean([window.pixels.shape[0] * window.pixels.shape[1] for window in windows])
        count = min(math.ceil(_N_FLAWS * _FLAW_AREA / area), _MOST_DRAWINGS)
        turns = np.resize(np.random.default_rng(0).permutation(len(windows)), count).tolist()
        drawn = _in_parallel(
            lambda i: _draw_on(model, windows[turns[i]], mirrors, on_part, i), range(count)
        )
        self._good += [(owners[turn], rows) for turn, (_, rows) in zip(turns, drawn, strict=True)]
        self._flawed = [(owners[turn], rows) for turn, (rows, _) in zip(turns, drawn, strict=True)]

    def is_shaped_by(self, owners: Sequence[int]) -> bool:
        """Whether these pictures fill so much of the banks that blanking them is too little."""
        return bool(np.isin(np.asarray(self._model.owners), owners).mean() > 0.15)

    def teach(self, left_out: Sequence[int] = ()) -> AnomalyMap:
        def classifier(unseen: int) -> list[Array]:
            flawed, good = (
                np.vstack(
                    [r for owner, r in own if owner % MEMBERS != unseen and owner not in left_out]
                )
                for own in (self._flawed, self._good)
            )
            return _teach(flawed, good, unseen)

        layers = [
            np.array(same) for same in zip(*_in_parallel(classifier, range(MEMBERS)), strict=True)
        ]
        banks, owners = self._model.banks.copy(), np.asarray(self._model.owners)
        banks[np.isin(owners, left_out)] = FAR
        return replace(self._model, banks=banks, layers=layers)

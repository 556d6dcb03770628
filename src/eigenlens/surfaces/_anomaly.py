"""The anomaly map: how far each cell is from good ones, and how much it looks like a drawn flaw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eigenlens._machine import map_parallel
from eigenlens._messages import InputError
from eigenlens._types import Array, Size
from eigenlens.kernels._convolve import LANES, highest_responses
from eigenlens.ops.pixels._tiles import Tile, tiles
from eigenlens.surfaces._dense import (
    CELL,
    N_ENERGIES,
    N_LEVELS,
    REACH,
    SIDE,
    STORED_FILTERS,
    blur,
    cell_features,
    cell_grid,
    pyramid,
    restored_filters,
)
from eigenlens.surfaces._network import layer_shapes, logits

N_AXES, N_COMPARED = 32, 14  # of a level: those that the classifier sees, and those for distances
BANK = 640  # good cells that a level keeps
_CONTEXT = 5  # the sigma, in cells, of the surroundings that the classifier compares a cell with
_TILE, _HALO = (1024, 1024), CELL * (REACH + 2 * _CONTEXT + 1)
_TAUGHT_WEIGHT = 0.7
MEMBERS = 3  # classifiers, each of which is kept from its share of the pictures
FAR = 1e4  # a coordinate that keeps a bank's cell from being the nearest
UNSEEN = -1  # the owner of a picture that was not learned


class Window(NamedTuple):
    """A picture or a part of it, from 0 to 255."""

    pixels: Array
    corner: tuple[int, int]  # its top and left in the picture
    size: Size  # of the picture
    owner: int = UNSEEN  # which training picture it is from

    @property
    def places(self) -> Array:
        """(rows, columns, 2): where each cell lies in the picture, from -0.5 to 0.5."""
        sides = zip(self.corner, self.pixels.shape, self.size, strict=False)
        axes = [
            (start + np.arange(0, n, CELL) + CELL / 2) / whole - 0.5 for start, n, whole in sides
        ]
        return np.stack(np.meshgrid(*axes, indexing="ij"), 2, dtype=np.float32)


@dataclass(frozen=True)
class AnomalyMap:
    """An array's first axis is the level, or for ``layers`` the classifier."""

    offset: float
    filters: Sequence[Array]
    projections: Array  # each with its biases as a last row
    place_weights: Array
    banks: Array  # good cells: `N_COMPARED` coordinates and the place
    units: Array  # of distance
    layers: Sequence[Array]
    owners: Array | None = None  # of the banks' cells, which only training needs

    STORED: ClassVar = STORED_FILTERS | {
        "projections_": "float level feature axis",
        "place_weights_": "float level",
        "banks_": "float level cell point",
        "units_": "float level",
        **{f"layer_{n}_": f"float member in{n} out{n}" for n in range(3)},
    }

    def stored(self) -> dict[str, Any]:
        values = self.offset, self.filters[0], np.array(self.filters[1:]), self.projections
        rest = self.place_weights, self.banks, self.units, *self.layers
        return dict(zip(self.STORED, values + rest, strict=True))

    @staticmethod
    def restored(fields: dict[str, Any]) -> AnomalyMap:
        """Kernels check no bounds, so the shapes that they take are checked here."""
        offset, filters, n_channels = restored_filters(fields)
        names = list(AnomalyMap.STORED)[len(STORED_FILTERS) :]
        projections, weights, banks, units, *layers = (fields[name].astype("f") for name in names)
        expected = [
            (N_LEVELS, N_ENERGIES + 2 * n_channels + 1, N_AXES),
            (N_LEVELS, BANK, N_COMPARED + 2),
        ]
        expected += [(MEMBERS, *own) for own in layer_shapes(N_LEVELS * (2 * N_AXES + 1) + 2, 2)]
        if [own.shape for own in (projections, banks, *layers)] != expected or units.min() <= 0:
            raise InputError("the anomaly map is damaged")
        return AnomalyMap(offset, filters, projections, weights, banks, units, layers)

    @property
    def n_channels(self) -> int:
        return len(self.filters[-1]) // SIDE**2

    def coordinates(self, pixels: Array) -> Array:
        """(level, rows, columns, `N_AXES`)."""
        features = cell_features(pyramid(pixels, self.offset), self.filters)
        rows = features.reshape(len(features), -1, features.shape[3])
        projected = rows @ self.projections[:, :-1] + self.projections[:, -1:]
        return np.asarray(projected.reshape(*features.shape[:3], -1))

    def points(self, coordinates: Array, places: Array) -> Array:
        """What is compared with the banks, from (level, cell, axis) and (cell, 2)."""
        weighted = self.place_weights[:, None, None] * places
        return np.concatenate([coordinates[..., :N_COMPARED], weighted], 2)

    @cached_property
    def _bank_blocks(self) -> Array:
        """As `convolve` takes its filters."""
        n_levels, _, n_axes = self.banks.shape
        return np.ascontiguousarray(self.banks.reshape(n_levels, -1, 1, LANES, n_axes).mT)

    def distances(self, points: Array, owner: int) -> Array:
        """(cell, level), to the nearest good cell of another picture than ``owner``."""
        biases = -np.einsum("lba,lba->lb", self.banks, self.banks) / 2
        if self.owners is not None:
            biases[self.owners == owner] = -(FAR**2)
        # The nearest has the greatest product with a point, less half of its own square.
        best = np.empty(points.shape[:2], np.float32)
        for level, (own, blocks) in enumerate(zip(points, self._bank_blocks, strict=True)):
            highest_responses(own.copy(), blocks, biases[level].reshape(-1, LANES), best[level])
        squares = np.einsum("lca,lca->lc", points, points) - 2 * best
        return np.asarray(np.sqrt(np.maximum(squares, 0)).T / self.units)

    def rows(
        self, window: Window, chosen: Array | slice = slice(None), known: Array | None = None
    ) -> tuple[Array, Array]:
        """The classifiers' input for the chosen cells, and those cells' mean distances."""
        coordinates = self.coordinates(window.pixels) if known is None else known
        grid = np.concatenate(tuple(coordinates), 2)
        own, around = (g.reshape(-1, grid.shape[2])[chosen] for g in (grid, blur(grid, _CONTEXT)))
        places = window.places.reshape(-1, 2)[chosen]
        by_level = coordinates.reshape(len(coordinates), -1, N_AXES)[:, chosen]
        distances = self.distances(self.points(by_level, places), window.owner)
        parts = own, own - around, 3 * np.log(distances + 0.1), 3 * places
        return np.hstack(parts), distances.mean(1)

    def scan(self, pixels: Array, owner: int = UNSEEN) -> tuple[Array, Array]:
        """A value for each cell, and a signature: the mean and the deviation of each coordinate.

        The signature leaves out the finest level, which follows focus and noise.
        A training picture is judged by what was learned without it.
        """
        size = len(pixels), pixels.shape[1]
        out = np.empty(cell_grid(size), np.float32)
        layers = self.layers if owner == UNSEEN else [own[[owner % MEMBERS]] for own in self.layers]

        def in_cells(area: tuple[slice, ...]) -> tuple[slice, ...]:
            return tuple(slice(s.start // CELL, -(-s.stop // CELL)) for s in area[1:])

        def fill(tile: Tile) -> Array:
            _, down, across = tile.read
            window = Window(pixels[down, across], (down.start, across.start), size, owner)
            coordinates, inner = self.coordinates(window.pixels), in_cells(tile.inner)
            rows, distances = self.rows(window, known=coordinates)
            good, flawed = logits(layers, rows).mean(0).T
            grid = cell_grid(window.pixels.shape)
            # An edge cell has fewer neighbours to agree with it, so the missing ones count as good.
            taught = np.pad(np.logaddexp(0, (flawed - good) / 2).reshape(grid), 1)
            values = blur(distances.reshape(grid), 0.75)
            values += _TAUGHT_WEIGHT * blur(taught, 0.75)[1:-1, 1:-1]
            out[in_cells(tile.place)] = values[inner]
            own = coordinates[1:, *inner].reshape(N_LEVELS - 1, -1, N_AXES)
            return np.array([np.einsum("lca->la", own), np.einsum("lca,lca->la", own, own)], float)

        sums = map_parallel(fill, list(tiles(size, _HALO, _TILE)), uses_blas=True)
        means, squares = np.sum(sums, 0) / out.size
        deviations = np.sqrt(np.maximum(squares - means**2, 0))
        return out, np.concatenate([means, deviations], None, dtype=np.float32)

"""The descriptor of the ``attribute`` recipe: pooled responses to whitened patches."""

from typing import NamedTuple

import numpy as np

from eigenlens._parallel import map_parallel
from eigenlens._types import Array
from eigenlens.kernels._patches import AREA, N_FILTERS, SIDE, normalise_patches, pool_responses
from eigenlens.ops.linalg._eigen import solve_whole
from eigenlens.ops.linalg._moments import Moments
from eigenlens.ops.pixels._cells import pool_softly
from eigenlens.ops.pixels._depth import as_8_bit_floats
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._resize import resize

N_CHANNELS = 96  # what PCA keeps of each cell's 512 responses


class Scale(NamedTuple):
    size: int  # of the square that an image is resized to
    block: int
    grid: int


SCALES = (Scale(36, 2, 8), Scale(64, 3, 10), Scale(112, 6, 8))


def _half_patches(image: Array, scale: Scale) -> Array:
    """The patches of the left half, and of the mirrored right half: (2, rows, columns, AREA)."""
    greys = resize(as_8_bit_floats(image[None])[0], (scale.size, scale.size))
    whole = 50 * normalize(((greys + 4) ** np.float32(0.4))[None], "standard")[0]
    rows = scale.size - SIDE + 1
    patches = np.empty((2, rows, rows // 2, AREA), np.float32)
    normalise_patches(whole, patches[0])
    normalise_patches(whole[:, ::-1].copy(), patches[1])
    return patches


def _cells(image: Array, scale: Scale, filters: Array) -> Array:
    """Unit vectors of pooled responses: the left half's cells, then the right half's."""
    patches = _half_patches(image, scale)
    blocks = np.zeros(
        (2, *(n // scale.block for n in patches.shape[1:3]), 2 * N_FILTERS), np.float32
    )
    for half in range(2):
        pool_responses(patches[half], filters.reshape(-1), scale.block, blocks[half])
    energies = pool_softly(blocks, (scale.grid, scale.grid // 2)).reshape(-1, 2 * N_FILTERS)
    return np.asarray(
        np.sqrt(energies) / (np.sqrt(energies.sum(1, keepdims=True)) + np.float32(1e-3))
    )


def learn_scale(sample: list[Array], scale: Scale) -> tuple[Array, Array, Array]:
    """Filters, and the mean and the projection that all cells share.

    The filters are random training patches, whitened (Coates, Lee and Ng 2011).
    """
    rng = np.random.default_rng(0)
    per_image = -(-50_000 // len(sample))
    picks = (
        rng.choice(_half_patches(image, scale).reshape(-1, AREA), per_image) for image in sample
    )
    patches = np.concatenate(list(picks), dtype=np.float64)
    values, vectors = solve_whole(patches.T @ patches / len(patches), None)
    whitener = (vectors.T / np.sqrt(values + 0.3)) @ vectors
    examples = rng.choice(patches, N_FILTERS) @ whitener
    filters = whitener @ (examples / (np.linalg.norm(examples, axis=1, keepdims=True) + 1e-9)).T
    filters = np.ascontiguousarray(filters / ((patches @ filters).std() + 1e-9), np.float32)

    cells = map_parallel(lambda image: _cells(image, scale, filters), sample, uses_blas=True)
    moments = Moments.of(np.concatenate(cells))
    variances, axes = solve_whole(moments.scatter.astype(np.float64) / moments.count, N_CHANNELS)
    # Partly whiten, then give every scale the same total variance.
    variances = np.maximum(variances, 1e-8)
    gains = variances**-0.15 / np.sqrt((variances**0.7).sum() * len(cells[0]) / 2)
    return filters, moments.mean.astype(np.float32), (axes.T * gains).astype(np.float32)


def patch_features(image: Array, filters: Array, means: Array, projections: Array) -> Array:
    """The sum of the two halves' features, then their difference, which a mirror negates."""
    reduced = [
        (_cells(image, s, filters[i]) - means[i]) @ projections[i] for i, s in enumerate(SCALES)
    ]
    left, right = np.hstack([cells.reshape(2, -1) for cells in reduced])
    return np.concatenate([left + right, left - right])

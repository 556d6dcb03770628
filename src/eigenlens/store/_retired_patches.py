"""The steps of format 1's ``attribute``. They load and answer, and nothing fits them."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from eigenlens._machine import map_parallel
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens.kernels._compile import fused_kernel
from eigenlens.ops.linalg._nystroem import INTERCEPT, NystroemPoints
from eigenlens.ops.pixels._cells import pool_softly
from eigenlens.ops.pixels._depth import as_8_bit_floats
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._resize import resize
from eigenlens.steps._base import ImageStep
from eigenlens.steps.heads._kernel_ridge import KernelRidge
from eigenlens.store._steps import Retired

SIDE = 5
AREA = SIDE * SIDE
N_FILTERS = 256  # a constant, so that the loop over filters has fixed offsets and vectorises
_DEAD_ZONE = np.float32(1.6)
_FLOOR = np.float32(5)  # added to a patch's variance, so that flat patches are not blown up
N_CHANNELS = 96  # what PCA keeps of each cell's 512 responses


@fused_kernel
def normalise_patches(image: Array, out: Array) -> None:
    """Fill ``out[y, x]`` with the patch at that corner, less its mean, over its deviation."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            patch = out[y, x]
            total = squares = np.float32(0)
            for down in range(SIDE):
                for across in range(SIDE):
                    value = image[y + down, x + across]
                    patch[down * SIDE + across] = value
                    total += value
                    squares += value * value
            mean = total / np.float32(AREA)
            scale = np.float32(1) / np.sqrt(squares / np.float32(AREA) - mean * mean + _FLOOR)
            for j in range(AREA):
                patch[j] = (patch[j] - mean) * scale


@fused_kernel
def pool_responses(patches: Array, filters: Array, block: int, out: Array) -> None:
    """Add each response's excess over the dead zone to its block: positive, then negative ones.

    ``filters`` is (AREA, N_FILTERS), flattened. One pass does what a matrix product and three
    array operations would, without the responses ever leaving the cache.
    """
    responses, zero = np.empty(N_FILTERS, np.float32), np.float32(0)
    for y in range(out.shape[0] * block):
        for x in range(out.shape[1] * block):
            patch, sums = patches[y, x], out[y // block, x // block]
            for k in range(N_FILTERS):
                response = zero
                for j in range(AREA):
                    response += patch[j] * filters[j * N_FILTERS + k]
                responses[k] = response
            for k in range(N_FILTERS):
                sums[k] += max(responses[k] - _DEAD_ZONE, zero)
                sums[N_FILTERS + k] += max(-responses[k] - _DEAD_ZONE, zero)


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


def patch_features(image: Array, filters: Array, means: Array, projections: Array) -> Array:
    """The sum of the two halves' features, then their difference, which a mirror negates."""
    reduced = [
        (_cells(image, s, filters[i]) - means[i]) @ projections[i] for i, s in enumerate(SCALES)
    ]
    left, right = np.hstack([cells.reshape(2, -1) for cells in reduced])
    return np.concatenate([left + right, left - right])


_WIDTH = N_CHANNELS * sum(scale.grid**2 for scale in SCALES)


class PatchDescriptor(Retired, ImageStep):
    """Responses to filters that were made from training patches (Coates, Lee and Ng 2011).

    A mirror leaves the first half of the 21,888 values alone, and negates the second.
    """

    learns = True
    keeps: ClassVar = (
        "256 patches of 5 x 5 pixels at each of three sizes,"
        " whitened, and their responses' mean and axes"
    )
    stored: ClassVar = {
        "filters_": "float s a f",
        "means_": "float s r",
        "projections_": "float s r k",
    }

    def restore(self) -> None:
        shapes = (len(SCALES), AREA, N_FILTERS), (len(SCALES), 2 * N_FILTERS, N_CHANNELS)
        if (self.filters_.shape, self.projections_.shape) != shapes:
            raise InputError("the patch filters have the wrong shape")

    def _apply(self, images: Images) -> Array:
        out = np.empty((len(images), _WIDTH), np.float32)

        def fill(index: int) -> None:
            out[index] = patch_features(
                images[index], self.filters_, self.means_, self.projections_
            )

        map_parallel(fill, range(len(images)), uses_blas=True)
        return out


@dataclass
class _MirroredPoints(NystroemPoints):
    """Rows have an even half, and an odd half that a mirror negates. Each half has its own axes."""

    n_even: int  # the even half's coordinates, which come first

    def _project(self, rows: Array) -> tuple[Array, Array]:
        values = rows.astype(np.float32)
        even, odd = np.hsplit(values, 2)
        even -= self.mean
        odd *= 2**0.5  # asymmetry is faint, and counts double
        values *= self.scale
        lengths = np.einsum("ij,ij->i", values, values)
        if self._axes is not None:
            even_axes, odd_axes = np.vsplit(self._axes, [self.n_even])
            values = np.hstack([even @ even_axes.T, odd @ odd_axes.T])
        return values, lengths

    def _compare(self, points: Array, lengths: Array, which: slice, out: Array) -> None:
        """The mean of the kernel to a stored point and to its mirror image."""
        own, split = self._points[which], self.n_even
        even = (2 * points[:, :split]) @ own[:, :split].T - self.lengths[which] - lengths[:, None]
        odd = (2 * points[:, split:]) @ own[:, split:].T
        out[:] = (np.exp(even + odd) + np.exp(even - odd)) / 2 + INTERCEPT


class MirroredKernelRidge(Retired, KernelRidge):
    """A `KernelRidge` whose answers a mirror does not change."""

    stored: ClassVar = KernelRidge.stored | {"n_even_": "count"}

    def restore(self) -> None:
        self._points = _MirroredPoints(**self._stored_points(), n_even=self.n_even_)
        self._check_width(2 * len(self._points.mean))

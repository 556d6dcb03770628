"""From face crops to embeddings: histograms round landmarks, PCA twice, and one linear map."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._parallel import map_parallel, spans
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._alignment import SCALES, Marked, mark, upright
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.patterns._landmark_features import channels, patch_histograms

EMBEDDING_WEIGHTS = "embedding-1"
_COUNTED_AT_ONCE = 8  # the histograms of this many faces stay in cache
_MAPPED_AT_ONCE = 128  # enough to pay for reading the map from memory


def histograms(faces: Sequence[Marked], mean_shape: Array) -> list[Array]:
    """For each scale, an array (face, patch, cell, bin)."""
    return [patch_histograms(*upright(faces, scale, mean_shape), scale.reach) for scale in SCALES]


def patches(faces: Sequence[Marked], mean_shape: Array, cell_axes: Array) -> Array:
    """Shape (face, patch, values). All cells of a scale share their principal axes."""
    cells = [
        (counts.reshape(-1, axes.shape[1]) @ axes.T).reshape(*counts.shape[:3], -1)
        for axes, counts in zip(cell_axes, histograms(faces, mean_shape), strict=True)
    ]
    joined = np.concatenate(cells, 1).swapaxes(2, 3)
    return joined.reshape(*joined.shape[:2], -1)


def patch_components(values: Array, means: Array, axes: Array) -> Array:
    """A row for each face: every patch on its own principal axes."""
    return (
        np.asarray((values - means).swapaxes(0, 1) @ axes).swapaxes(0, 1).reshape(len(values), -1)
    )


class Projection(NamedTuple):
    mean_shape: Array
    cell_axes: Array
    patch_means: Array
    patch_axes: Array
    final_map: Array

    def code_images(self, crop: Array) -> list[tuple[str, Array]]:
        view, _ = upright([mark(crop, self.mean_shape)], SCALES[1], self.mean_shape)
        return [picture for channel in channels(view) for picture in channel.pictures()]

    def embed(self, crops: Images) -> Array:
        return unit_rows(self._mapped(crops, lambda rows: rows @ self.final_map))

    def components(self, crops: Images) -> Array:
        """Scaled by the roots of their spreads, which suits a linear classifier best."""
        scales = np.linalg.norm(self.patch_axes, axis=1).ravel() ** -0.5
        return self._mapped(crops, lambda rows: rows * scales)

    def _mapped(self, crops: Images, finish: Callable[[Array], Array]) -> Array:
        def describe(part: Images) -> Array:
            faces = [mark(crop, self.mean_shape) for crop in part]
            return patches(faces, self.mean_shape, self.cell_axes)

        rows = []
        for batch in (crops[span] for span in spans(len(crops), _MAPPED_AT_ONCE)):
            parts = [batch[span] for span in spans(len(batch), _COUNTED_AT_ONCE)]
            values = np.concatenate(map_parallel(describe, parts, uses_blas=True))
            rows.append(finish(patch_components(values, self.patch_means, self.patch_axes)))
        return np.concatenate(rows)


@cache
def projection() -> Projection:
    arrays = load_weights(EMBEDDING_WEIGHTS)
    return Projection(**arrays | {"mean_shape": arrays["mean_shape"] @ [1, 1j]})

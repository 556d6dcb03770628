"""The patch descriptor, as an estimator."""

from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel
from eigenlens._types import Array, Images
from eigenlens.kernels._patches import AREA, N_FILTERS
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.patterns._patch_features import N_CHANNELS, SCALES, learn_scale, patch_features
from eigenlens.ops.pixels._batches import as_images
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import require_fitted

_WIDTH = N_CHANNELS * sum(scale.grid**2 for scale in SCALES)


class PatchDescriptor(ImageStep):
    """Describe aligned pictures by their responses to filters made from training patches.

    Filters and a PCA of the responses are learned, without labels, from at most 256 images. Each
    picture gives 21,888 float32. A mirror leaves the first half of them alone and negates the
    second, which is what ``KernelRidge(mirrored=True)`` expects.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.PatchDescriptor().fit_transform(np.random.default_rng(0).random((3, 112, 112))).shape
    (3, 21888)
    """

    learns = True
    sample_size = 256
    keeps: ClassVar = (
        "256 patches of 5 x 5 pixels at each of three sizes,"
        " whitened, and their responses' mean and axes"
    )
    stored: ClassVar = {
        "filters_": "float s a f",
        "means_": "float s r",
        "projections_": "float s r k",
    }

    def least_output(self, n_samples: int, example: Array) -> Array:
        return np.zeros(_WIDTH, np.float32)

    def restore(self) -> None:
        shapes = (len(SCALES), AREA, N_FILTERS), (len(SCALES), 2 * N_FILTERS, N_CHANNELS)
        if (self.filters_.shape, self.projections_.shape) != shapes:
            raise InputError("the patch filters have the wrong shape")

    def fit(self, X: Images, y: Any = None) -> Self:
        """Learn the filters and their projection."""
        images = as_images(X)
        sample = [images[index] for index in spread_sample(len(images), self.sample_size)]
        learned = zip(*(learn_scale(sample, scale) for scale in SCALES), strict=True)
        self.filters_, self.means_, self.projections_ = (np.stack(parts) for parts in learned)
        return self

    def _apply(self, images: Images) -> Array:
        require_fitted(self, "filters_")
        out = np.empty((len(images), _WIDTH), np.float32)

        def fill(index: int) -> None:
            out[index] = patch_features(
                images[index], self.filters_, self.means_, self.projections_
            )

        map_parallel(fill, range(len(images)), uses_blas=True)
        return out

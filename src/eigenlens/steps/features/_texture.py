"""The texture descriptor, as an estimator."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from eigenlens._types import Array, Images
from eigenlens.ops.patterns._describe import describe
from eigenlens.ops.pixels._batches import for_batches
from eigenlens.ops.pixels._depth import without_stuck_pixels
from eigenlens.ops.pixels._resize import to_picture
from eigenlens.steps._base import ImageStep
from eigenlens.steps.features._histogram import LBPHistogram

_TURN = 22.5  # degrees: half the step between 8 samples, where codes differ most from upright


def _turned(image: Array) -> Array:
    """The image turned, and cut to a central rectangle that holds no filled corner."""
    turned = np.asarray(to_picture(image).rotate(_TURN, Image.Resampling.BILINEAR))
    side = max(
        int(min(image.shape) / (math.cos(math.radians(_TURN)) + math.sin(math.radians(_TURN)))), 1
    )
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    return turned[top : top + side, left : left + side]


class TextureDescriptor(ImageStep):
    """Describe surfaces at their own scale, whatever their angle and size.

    A row holds two views, for ``KernelRidge(n_views=2)``: the image's square-rooted `clbp`
    histograms, and those of a copy turned by 22.5 degrees. Codes ignore turns of 45 degrees; the
    copy teaches the classifier the angles between.

    Parameters
    ----------
    radius : list of float, default (1, 2, 4, 7)
    smoothing : list of float, default (0, 1, 1.5, 2.5)
        The Gaussian sigma for each radius, in pixels.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.TextureDescriptor().transform([np.eye(30), np.eye(50)]).shape
    (2, 1600)
    """

    def __init__(
        self,
        *,
        radius: Sequence[float] = (1, 2, 4, 7),
        smoothing: Sequence[float] = (0, 1, 1.5, 2.5),
    ) -> None:
        self.radius = radius
        self.smoothing = smoothing

    def _histogram(self) -> LBPHistogram:
        return LBPHistogram(8, self.radius, "riu2", pattern="completed", smoothing=self.smoothing)

    def check_settings(self) -> None:
        self._histogram().check_settings()

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images that are counted, with titles, for showing to people."""
        return self._histogram().code_images(image)

    def _apply(self, images: Images) -> Array:
        levels = self._histogram().levels()

        def both_views(stack: Array, _: slice) -> Array:
            if (
                stack.dtype != np.uint8
            ):  # one such pixel would move the means that codes compare with
                stack = np.stack([without_stuck_pixels(image) for image in stack])
            views = stack, np.stack([_turned(image) for image in stack])
            return np.hstack([describe(view, levels, "sqrt") for view in views])

        return np.concatenate(for_batches(both_views, images))

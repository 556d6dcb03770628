"""Steps that turn images into histograms of local patterns."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from eigenlens._device import may_use_gpu
from eigenlens._machine import spans
from eigenlens._settings import check_choice, check_flag
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_stack, for_batches, stacked
from eigenlens.ops.patterns._histograms import NORMS, describe
from eigenlens.ops.patterns._levels import Level, column_names, make_levels
from eigenlens.ops.pixels._picture import without_stuck_pixels
from eigenlens.ops.pixels._resize import to_picture
from eigenlens.steps._base import ImageStep

_TURN = 22.5  # degrees: half the step between 8 samples, where codes differ most from upright
_TILE = 1024


@dataclass(repr=False, eq=False)
class LBPHistogram(ImageStep):
    """Describe each image by histograms of local patterns. Images may differ in size.

    The parameters and the output are those of `lbp_histograms`.

    Examples
    --------
    Multi-scale LBP, with more smoothing and fewer cells at the wider radius:

    >>> import numpy as np, eigenlens as el
    >>> step = el.LBPHistogram(8, [1, 3], "u2", smoothing=[0, 1.2], grid=[(4, 4), (2, 2)])
    >>> step.transform([np.eye(32), np.eye(40)]).shape  # 59 * (16 + 4)
    (2, 1180)
    """

    n_points: int | Sequence[int] = 8
    radius: float | Sequence[float] = 1
    mapping: str | Sequence[str] = "none"
    _: KW_ONLY
    grid: int | Size | Sequence[Size] = 1
    pyramid: bool = False
    norm: str = "l1"
    mask: Array | None = None
    pattern: str | Sequence[str] = "binary"
    smoothing: float | Sequence[float] = 0
    threshold: float | Sequence[float] = 5
    sampling: str | Sequence[str] = "circle"
    ties: str | Sequence[str] = "set"
    device: str = "cpu"

    def levels(self) -> list[Level]:
        """The pattern and grid of each level, in the order of the output."""
        operator = "n_points", "radius", "mapping", "sampling", "ties"
        names = *operator, "pattern", "smoothing", "threshold"
        return make_levels(self.grid, self.pyramid, **{name: getattr(self, name) for name in names})

    @may_use_gpu
    def check_settings(self) -> None:
        check_choice("norm", self.norm, NORMS)
        self.levels()

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The bin of each pixel for each distinct pattern, with a title, for showing to people."""
        coders = dict.fromkeys(level.coder for level in self.levels())
        return [
            (f"{coder.pattern.capitalize()}\nreach {coder.operator.samples.reach}", bins[0])
            for coder in coders
            for bins in coder.bins(as_stack(image)[0])
        ]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column, such as "radius1_points8_binary_u2_bin7"."""
        return column_names(self.levels())

    def _apply(self, images: Images) -> Array:
        return describe(images, self.levels(), self.norm, self.mask)


def _turned(image: Array) -> Array:
    """The central square of the turned image that holds no filled corner, made tile by tile."""
    turn, (height, width) = cmath.rect(1, math.radians(_TURN)), image.shape
    side = max(int(min(height, width) / (turn.real + turn.imag)), 1)
    middle, corner = complex(width, height) / 2, complex((width - side) // 2, (height - side) // 2)
    out = np.empty((side, side), np.uint8 if image.dtype == np.uint8 else np.float32)
    for rows, columns in itertools.product(spans(side, _TILE), repeat=2):
        tall, wide = out[rows, columns].shape
        start = middle + turn * (corner + complex(columns.start, rows.start) - middle)
        left, top = max(int(start.real - turn.imag * tall) - 2, 0), max(int(start.imag) - 2, 0)
        part = to_picture(image[top : top + 2 * _TILE, left : left + 2 * _TILE])
        matrix = turn.real, -turn.imag, start.real - left, turn.imag, turn.real, start.imag - top
        way = Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
        out[rows, columns] = part.transform((wide, tall), *way)
    return out


@dataclass(repr=False, eq=False, kw_only=True)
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
    exact : bool, default False
        Smooth 8-bit images without rounding, as `lbp_histograms` does. By default they are rounded
        to 256ths of a grey level, which is faster.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.TextureDescriptor().transform([np.eye(30), np.eye(50)]).shape
    (2, 1600)
    """

    radius: Sequence[float] = (1, 2, 4, 7)
    smoothing: Sequence[float] = (0, 1, 1.5, 2.5)
    exact: bool = False

    def _histogram(self) -> LBPHistogram:
        return LBPHistogram(8, self.radius, "riu2", pattern="completed", smoothing=self.smoothing)

    def check_settings(self) -> None:
        check_flag("exact", self.exact)
        self._histogram().check_settings()

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images that are counted, with titles, for showing to people."""
        return self._histogram().code_images(image)

    def _apply(self, images: Images) -> Array:
        levels = [
            Level(replace(level.coder, exact=self.exact), level.grid)
            for level in self._histogram().levels()
        ]

        def both_views(stack: Array, _: slice) -> Array:
            # One stuck pixel would move the means that codes compare with.
            if stack.dtype != np.uint8:
                stack = np.asarray(stacked([without_stuck_pixels(image) for image in stack]))
            views = stack, stacked([_turned(image) for image in stack])
            return np.hstack([describe(view, levels, "sqrt") for view in views])

        return np.concatenate(for_batches(both_views, images))

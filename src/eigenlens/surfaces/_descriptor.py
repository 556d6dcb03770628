"""The step that describes a texture."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from eigenlens._machine import map_parallel, spans
from eigenlens._settings import check_choice, check_flag
from eigenlens._types import Array, Images
from eigenlens.ops._arrays import as_images, for_batches, spread_sample, stacked
from eigenlens.ops.patterns._histograms import describe
from eigenlens.ops.patterns._levels import Level, column_names
from eigenlens.ops.pixels._picture import as_pictures, without_stuck_pixels
from eigenlens.ops.pixels._resize import to_picture
from eigenlens.steps._base import ImageStep
from eigenlens.steps._features import LBPHistogram
from eigenlens.steps._preprocess import Grey
from eigenlens.steps._validation import require_fitted
from eigenlens.surfaces._colour import COLOUR_NAMES, colour_values, has_colour

BINS_A_RADIUS = 200
_TURN = 22.5  # degrees: half the step between 8 samples, where codes differ most from upright
_TILE = 1024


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

    A row holds two views, for `TextureRidge`: the image's square-rooted `clbp` histograms, and
    those of a copy turned by 22.5 degrees. Codes ignore turns of 45 degrees; the copy teaches the
    classifier the angles between. With colour, 137 values follow, which exposure does not change.

    Parameters
    ----------
    radius : list of float, default (1, 2, 4, 7)
    smoothing : list of float, default (0, 1, 1.5, 2.5)
        The Gaussian sigma for each radius, in pixels.
    exact : bool, default False
        Smooth 8-bit images without rounding, as `lbp_histograms` does. By default they are rounded
        to 256ths of a grey level, which is faster.
    colour : "auto" or bool, default False
        "auto", which the recipe sets, uses colour if a sample of the training pictures has any.

    Attributes
    ----------
    colour_ : bool
        Whether "auto" found colour.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.TextureDescriptor().transform([np.eye(30), np.eye(50)]).shape
    (2, 1600)
    >>> el.TextureDescriptor(colour="auto").fit_transform(np.random.rand(2, 30, 30, 3)).shape
    (2, 1737)
    """

    radius: Sequence[float] = (1, 2, 4, 7)
    smoothing: Sequence[float] = (0, 1, 1.5, 2.5)
    exact: bool = False
    colour: bool | str = False

    stored: ClassVar = {"colour_": "flag"}
    colour_ = False
    sample_size = 256

    @property
    def learns(self) -> bool:  # type: ignore[override]
        return self.colour == "auto"

    @property
    def uses_colour(self) -> bool:
        return bool(vars(self).get("colour_", True) if self.learns else self.colour)

    def histogram(self) -> LBPHistogram:
        """The step that counts one view's patterns."""
        return LBPHistogram(8, self.radius, "riu2", pattern="completed", smoothing=self.smoothing)

    def check_settings(self) -> None:
        check_flag("exact", self.exact)
        check_choice("colour", self.colour, ("auto", True, False))
        self.histogram().check_settings()

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images that are counted, with titles, for showing to people."""
        return self.histogram().code_images(Grey().transform([image])[0])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column, such as "turned_radius1_points8_completed_riu2_bin7"."""
        upright = column_names(self.histogram().levels())
        colour = COLOUR_NAMES if self.uses_colour else []
        return np.array([*upright, *("turned_" + upright), *colour], object)

    def fit(self, X: Any, y: Any = None) -> Self:
        """For "auto", see whether any of up to 256 of the images has colour."""
        self.check_settings()
        if self.learns:
            every = as_pictures(X)
            sample = (every[index] for index in spread_sample(len(every), self.sample_size))
            self.colour_ = any(map(has_colour, sample))
        return self

    def transform(self, X: Any) -> Array:
        """Describe a stack or a list of images, with or without channels."""
        self.check_settings()
        if self.learns and "colour_" not in vars(self):
            require_fitted(self)
        patterns = self._apply(as_images(Grey().transform(X)))
        if not self.uses_colour:
            return patterns
        pictures = as_pictures(X)
        colour = map_parallel(colour_values, [pictures[part] for part in spans(len(pictures), 32)])
        return np.hstack([patterns, np.concatenate(colour)])

    def _apply(self, images: Images) -> Array:
        levels = [
            Level(replace(level.coder, exact=self.exact), level.grid)
            for level in self.histogram().levels()
        ]

        def both_views(stack: Array, _: slice) -> Array:
            # One stuck pixel would move the means that codes compare with.
            if stack.dtype != np.uint8:
                stack = np.asarray(stacked([without_stuck_pixels(image) for image in stack]))
            views = stack, stacked([_turned(image) for image in stack])
            return np.hstack([describe(view, levels, "sqrt") for view in views])

        return np.concatenate(for_batches(both_views, images))

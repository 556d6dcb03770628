"""Steps that turn images into images. Each treats every image on its own."""

from collections import Counter
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import require_memory
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_number, check_pair, check_whole
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_images, map_images
from eigenlens.ops.pixels._depth import (
    is_signed,
    levels,
    to_depth,
    white_above,
    without_stuck_pixels,
)
from eigenlens.ops.pixels._grey import equalize, normalize, tan_triggs
from eigenlens.ops.pixels._resize import MAX_SIDE, cast_pixels, fit_within, resize, resize_bytes
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import require_fitted


class Resize(ImageStep):
    """Bring images to one size, and to the bit depth of the training images.

    Parameters
    ----------
    size : int or (height, width), optional
        The default is the commonest size of the training images, or else their median size.
    max_side : int, default 256
        A size taken from the images is shrunk until no side is longer than this.

    Attributes
    ----------
    size_ : (height, width)
    dtype_ : str
        That of the output. Other depths convert so that white stays white.
    white_ : int
        The value of white in the output.
    dimmest_, brightest_ : float
        An image whose highlights lie between these is taken to be
        on their scale. So a dark picture from the same camera stays dark.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.Resize((4, 3)).fit_transform([np.ones((9, 9)), np.ones((2, 7))]).shape
    (2, 4, 3)
    """

    learns = True
    stored: ClassVar = {
        "size_": "shape",
        "dtype_": "dtype",
        "white_": "number",
        "dimmest_": "number",
        "brightest_": "number",
    }

    def __init__(self, size: int | Size | None = None, *, max_side: int = 256) -> None:
        self.size = size
        self.max_side = max_side

    def check_settings(self) -> None:
        check_whole("max_side", self.max_side, 1, MAX_SIDE)
        if self.size is not None:
            check_pair("size", self.size, MAX_SIDE)

    def restore(self) -> None:
        check_pair("size_", self.size_, MAX_SIDE)
        if not 0 < self.white_ <= 2**64:
            raise InputError(f"white_ is {self.white_}")

    def fit(self, X: Images, y: Any = None) -> Self:
        """Choose the size and the depth."""
        self.check_settings()
        images = as_images(X)
        parts = [images] if isinstance(images, np.ndarray) else images
        self.dtype_: str = np.result_type(*{part.dtype for part in parts}).name
        alike = [part for part in parts if part.dtype == self.dtype_] or parts
        self._fit_depth(alike[0] if isinstance(images, np.ndarray) else alike)
        if self.size is not None:
            self.size_: Size = check_pair("size", self.size)
        else:
            shapes = [part.shape[-2:] for part in parts]
            ((shape, count),) = Counter(shapes).most_common(1)
            typical = shape if 2 * count > len(shapes) else tuple(np.median(shapes, 0).tolist())
            self.size_ = fit_within(typical, self.max_side)
        return self

    def _fit_depth(self, images: Any) -> None:
        self.white_: float = 255
        self.dimmest_, self.brightest_ = 0.0, 255.0
        if self.dtype_ != "uint8":
            every = [levels(image)[1] for image in images]
            usual = np.quantile(every, 0.9, method="higher")
            highlights = [
                level for level in every if level <= 3 * usual
            ] or every  # less a few deeper files
            self.white_ = white_above(max(highlights), self.dtype_)
            self.dimmest_, self.brightest_ = min(highlights) / 2, 2 * max(highlights)

    def _apply(self, images: Images) -> Images:
        require_fitted(self, "size_")
        if isinstance(images, np.ndarray) and self._fits(images):
            return images
        require_memory(
            2 * len(images) * self.size_[0] * self.size_[1] * np.dtype(self.dtype_).itemsize,
            f"{len(images):,} images of {self.size_[0]} x {self.size_[1]}",
            "Choose a smaller size.",
        )
        return map_images(self._resize_stack, images)

    def _fits(self, stack: Array) -> bool:
        """Other types never do, since their scale may differ."""
        return stack.shape[1:] == self.size_ and stack.dtype.name == self.dtype_ == "uint8"

    def _is_on_scale(self, image: Array) -> bool:
        if self.dtype_ == "uint8" or image.dtype == np.uint8:
            return False
        low, high = levels(image)
        alike = image.dtype.kind == np.dtype(self.dtype_).kind
        if is_signed(low, high):
            return alike
        # In another type, low values are more likely 8 bits than a dark picture.
        return self.dimmest_ < high <= self.brightest_ and (alike or high > 510)

    def _resize_stack(self, stack: Array) -> Array:
        if self._fits(stack):
            return stack
        if stack.dtype.name == self.dtype_ == "uint8":
            return resize_bytes(stack, self.size_)
        return np.stack([self.resize_image(image) for image in stack])

    def resize_image(self, image: Array) -> Array:
        """`transform` for one image that needs no checking."""
        require_fitted(self, "size_")
        if self._is_on_scale(image):
            return resize(cast_pixels(without_stuck_pixels(image), self.dtype_), self.size_)
        return resize(to_depth(image, self.dtype_, self.white_), self.size_)


class Equalize(ImageStep):
    """Equalise each image's histogram.

    On uint8 the result equals OpenCV's ``equalizeHist``. uint16 spreads to 0..65535, and floats
    to 0..1. A flat image stays as it is.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.Equalize().transform(np.array([[[7, 8, 90]]], np.uint8))
    array([[[  0, 128, 255]]], dtype=uint8)
    """

    def _apply(self, images: Images) -> Images:
        return map_images(equalize, images)


class NormalizeGrey(ImageStep):
    """Scale each image's grey values. A flat image becomes zeros.

    Parameters
    ----------
    method : {"range", "standard"}, default "range"
        Darkest to 0 and brightest to 1; or mean 0 and standard deviation 1.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.NormalizeGrey().transform(np.array([[[10, 20, 50]]], np.uint8))
    array([[[0.  , 0.25, 1.  ]]], dtype=float32)
    """

    def __init__(self, *, method: str = "range") -> None:
        self.method = method

    def check_settings(self) -> None:
        check_choice("method", self.method, ("range", "standard"))

    def _apply(self, images: Images) -> Images:
        return map_images(lambda stack: normalize(stack, self.method), images)


class TanTriggs(ImageStep):
    """Take shadows and uneven light out of each image (Tan and Triggs 2010).

    The output is float32, between -10 and 10.

    Parameters
    ----------
    gamma : float, default 0.2
        Grey values are raised to this power, which lifts the shadows.
    inner, outer : float, default 1 and 2
        Detail between these two Gaussian sigmas, in pixels, is kept.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> image = np.random.default_rng(0).uniform(10, 100, (1, 20, 20))
    >>> np.allclose(*map(el.TanTriggs().transform, (image, 2 * image)), atol=1e-2)
    True
    """

    def __init__(self, *, gamma: float = 0.2, inner: float = 1, outer: float = 2) -> None:
        self.gamma = gamma
        self.inner = inner
        self.outer = outer

    def check_settings(self) -> None:
        check_number("gamma", self.gamma, 1)
        check_number("inner", self.inner, 100, zero=True)
        check_number("outer", self.outer, 100)

    def _apply(self, images: Images) -> Images:
        return map_images(
            lambda stack: tan_triggs(stack, self.gamma, self.inner, self.outer), images
        )

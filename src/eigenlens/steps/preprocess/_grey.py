"""Steps that change grey values. Each treats every image on its own."""

from eigenlens._settings import check_choice, check_number
from eigenlens._types import Images
from eigenlens.ops.pixels._batches import map_images
from eigenlens.ops.pixels._grey import equalize, normalize, tan_triggs
from eigenlens.steps._base import ImageStep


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

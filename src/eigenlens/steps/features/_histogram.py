"""Histograms of local patterns, as an estimator."""

from collections.abc import Sequence

import numpy as np

from eigenlens._device import is_on_gpu
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_pixels, as_stack
from eigenlens.ops.patterns._counts import NORMS
from eigenlens.ops.patterns._describe import describe
from eigenlens.ops.patterns._levels import Level, make_levels
from eigenlens.ops.patterns._tiled_histograms import describe_tiled
from eigenlens.steps._base import ImageStep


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

    def __init__(
        self,
        n_points: int | Sequence[int] = 8,
        radius: float | Sequence[float] = 1,
        mapping: str | Sequence[str] = "none",
        *,
        grid: int | Size | Sequence[Size] = 1,
        pyramid: bool = False,
        norm: str = "l1",
        mask: Array | None = None,
        pattern: str | Sequence[str] = "binary",
        smoothing: float | Sequence[float] = 0,
        threshold: float | Sequence[float] = 5,
        sampling: str | Sequence[str] = "circle",
        ties: str | Sequence[str] = "set",
        device: str = "cpu",
    ) -> None:
        self.n_points = n_points
        self.radius = radius
        self.mapping = mapping
        self.grid = grid
        self.pyramid = pyramid
        self.norm = norm
        self.mask = mask
        self.pattern = pattern
        self.smoothing = smoothing
        self.threshold = threshold
        self.sampling = sampling
        self.ties = ties
        self.device = device

    def levels(self) -> list[Level]:
        """The pattern and grid of each level, in the order of the output."""
        names = (
            "n_points",
            "radius",
            "mapping",
            "sampling",
            "ties",
            "pattern",
            "smoothing",
            "threshold",
        )
        return make_levels(self.grid, self.pyramid, **{name: getattr(self, name) for name in names})

    def check_settings(self) -> None:
        check_choice("norm", self.norm, NORMS)
        for level in self.levels():
            level.coder.check_runs_on(self.device)

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The bin of each pixel for each distinct pattern, with a title, for showing to people."""
        coders = dict.fromkeys(level.coder for level in self.levels())
        return [
            (f"{coder.pattern.capitalize()}\nreach {coder.operator.samples.reach}", bins[0])
            for coder in coders
            for bins in coder.bins(as_stack(image)[0])
        ]

    def _apply(self, images: Images) -> Array:
        if self.device == "cpu" and not is_on_gpu(images):
            return describe(images, self.levels(), self.norm, self.mask)
        alike = not isinstance(images, list) or len({(i.shape, i.dtype) for i in images}) == 1
        stacks = [as_pixels(images)] if alike else [image[None] for image in images]
        options = self.levels(), self.norm, self.mask, None, self.device
        return np.concatenate([describe_tiled(stack, *options) for stack in stacks])

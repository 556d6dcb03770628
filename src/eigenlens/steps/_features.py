"""The step that turns images into histograms of local patterns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from eigenlens._device import may_use_gpu
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.patterns._histograms import NORMS, describe
from eigenlens.ops.patterns._levels import Level, column_names, make_levels
from eigenlens.steps._base import ImageStep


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

"""The levels of a histogram descriptor: which pattern is counted, over which grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from eigenlens import _settings
from eigenlens._device import gpu_in_use
from eigenlens._messages import SettingError
from eigenlens._types import Array, Size
from eigenlens.ops.patterns import _variants
from eigenlens.ops.patterns._lbp import Operator, make_operator, stack_codes
from eigenlens.ops.pixels._grey import blur_reach, smooth, smooth_to_words

MAX_BINS = 1 << 20
MAX_FEATURES = 1 << 23
_MAX_LEVELS = 32
_VARIANCE_EDGES = 2.0 ** np.arange(-5, 2)  # in units of the image's mean local variance


@dataclass(frozen=True)
class Coder:
    """Turns images into bin numbers."""

    operator: Operator
    pattern: str
    smoothing: float
    threshold: float
    exact: bool = True  # or else 8-bit images are smoothed to 16 bits

    @property
    def n_bins(self) -> int:
        codes = self.operator.n_bins
        joined = {"completed": 2 * codes, "variance": len(_VARIANCE_EDGES) + 1}
        return codes * joined.get(self.pattern, 1)

    @property
    def n_channels(self) -> int:
        return 2 if self.pattern == "ternary" else 1

    @property
    def halo(self) -> int:
        """How far a pixel's bin depends on others, apart from any means of the whole image."""
        return self.operator.samples.reach + blur_reach(self.smoothing)

    @property
    def uses_means(self) -> bool:
        return self.pattern in ("completed", "variance")

    def _smoothed(self, stack: Array) -> Array:
        if self.smoothing and stack.dtype == np.uint8 and not self.exact:
            return smooth_to_words(stack, self.smoothing)
        return smooth(stack, self.smoothing, exact=True)

    def totals(self, stack: Array, inner: tuple[slice, ...]) -> Array:
        """For each image, the sums over a part of it that give those means."""
        stack = self._smoothed(stack)
        if self.pattern == "completed":
            return _variants.completed_totals(stack, self.operator, inner)
        return np.asarray(_variants.variances(stack, self.operator)[inner].sum((1, 2))[:, None])

    def bins(self, stack: Array, means: Array | None = None) -> list[Array]:
        """One stack of bin numbers for each channel. A tile is given its image's ``means``."""
        stack, operator = self._smoothed(stack), self.operator
        if self.pattern == "binary":
            return [operator.to_bins(stack_codes(stack, operator))]
        if self.pattern == "ternary":
            both = _variants.ternary_codes(stack, operator, self.threshold)
            return [operator.to_bins(codes) for codes in both]
        narrow = np.min_scalar_type(self.n_bins).type
        if self.pattern == "completed":
            if means is None:
                means = _variants.completed_totals(stack, operator) / stack[0].size
            sign, magnitude, centre = _variants.completed_codes(stack, operator, means)
            detail: Array = operator.to_bins(magnitude) * narrow(2)
            detail += centre
        else:
            sign, variance = stack_codes(stack, operator), _variants.variances(stack, operator)
            typical = variance.mean((1, 2), keepdims=True) if means is None else means[..., None]
            variance /= np.where(typical, typical, 1)
            detail = np.zeros(stack.shape, narrow)
            for edge in _VARIANCE_EDGES:
                detail += variance > edge
        detail += operator.to_bins(sign) * narrow(self.n_bins // operator.n_bins)
        return [detail]


@dataclass(frozen=True)
class Level:
    coder: Coder
    grid: Size

    @property
    def size(self) -> int:
        return self.coder.n_channels * self.grid[0] * self.grid[1] * self.coder.n_bins


def _level_names(level: Level) -> list[str]:
    coder, operator, (rows, columns) = level.coder, level.coder.operator, level.grid
    start = f"radius{operator.radius:g}_points{operator.samples.n_points}_{coder.pattern}"
    start += f"_{operator.mapping}" * (operator.mapping != "none")
    channels = ["_upper", "_lower"] if coder.pattern == "ternary" else [""]
    cells = [f"_grid{rows}x{columns}_row{y}_column{x}" for y, x in np.ndindex(level.grid)]
    parts = product(channels, cells if len(cells) > 1 else [""], range(coder.n_bins))
    return [f"{start}{channel}{cell}_bin{number}" for channel, cell, number in parts]


def column_names(levels: Sequence[Level]) -> Array:
    """A name for each value of the joined histograms, as ``get_feature_names_out`` gives them."""
    names = [_level_names(level) for level in levels]
    if len({own[0] for own in names}) < len(names):  # such as levels that differ only in smoothing
        names = [[f"level{index}_{name}" for name in own] for index, own in enumerate(names)]
    return np.array([name for own in names for name in own], object)


def _grids(grid: Any, pyramid: bool) -> list[Size]:
    _settings.check_flag("pyramid", pyramid)
    if isinstance(grid, list | tuple) and any(isinstance(entry, list | tuple) for entry in grid):
        if pyramid:
            raise SettingError("With pyramid, grid must be one (rows, columns), not a list.")
        return [_settings.check_pair("grid", entry) for entry in grid]
    rows, columns = _settings.check_pair("grid", grid)
    return [(1, 1), (rows, columns), (2 * rows, 2 * columns)] if pyramid else [(rows, columns)]


def make_levels(grid: Any, pyramid: bool, **options: Any) -> list[Level]:
    """Check the settings of `lbp_histograms`, where any option may list one value a level."""
    grids = _grids(grid, pyramid)
    lists = {name: value for name, value in options.items() if _settings.is_list(value)}
    lists |= {"grid": grids} if len(grids) > 1 else {}
    for name, value in lists.items():
        _settings.check_list(name, value, _MAX_LEVELS)
    if len(lengths := {len(value) for value in lists.values()}) > 1:
        counts = ", ".join(f"{len(value)} for {name}" for name, value in lists.items())
        raise SettingError(f"Expected one value for each level, got {counts}.")
    shared: dict[str, Any] = {"grid": grids[0]} | options
    levels = [
        _make_level(**shared | {k: v[index] for k, v in lists.items()})
        for index in range(max(lengths, default=1))
    ]
    widest, length = max(level.coder.n_bins for level in levels), sum(lv.size for lv in levels)
    if widest > MAX_BINS or length > MAX_FEATURES:
        raise SettingError(
            f"These histograms would have {widest:,} bins a cell and {length:,} values an image; "
            f"the limits are {MAX_BINS:,} and {MAX_FEATURES:,}. "
            "Use mapping='u2' or 'riu2', fewer points or a coarser grid."
        )
    return levels


def _make_level(grid: Size, pattern: str, smoothing: float, threshold: float, **lbp: Any) -> Level:
    _settings.check_choice("pattern", pattern, ("binary", "ternary", "completed", "variance"))
    _settings.check_number("smoothing", smoothing, 100, zero=True)
    _settings.check_number("threshold", threshold, zero=True)
    if gpu_in_use() and (pattern != "binary" or smoothing):
        raise SettingError("A GPU counts only pattern='binary', without smoothing.")
    return Level(Coder(make_operator(**lbp), pattern, smoothing, threshold), grid)

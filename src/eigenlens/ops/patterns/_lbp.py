"""Local binary pattern codes."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from eigenlens._device import bind_device, gpu_in_use, is_on_gpu, like, may_use_gpu, run_on_device
from eigenlens._machine import count_jobs, map_parallel, require_memory, spans
from eigenlens._messages import InputError, SettingError
from eigenlens._settings import check_choice, check_number, check_whole
from eigenlens._types import Array
from eigenlens.kernels import _gpu, _lbp
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._sampling import WEIGHT_SUM, Samples, Tiling, sample_table
from eigenlens.ops import _arrays
from eigenlens.ops.pixels._tiles import Tile, is_dask, is_lazy, map_tiles, write_tile

MAPPINGS = {"none": _lbp.NONE, "ri": _lbp.RI, "u2": _lbp.U2, "riu2": _lbp.RIU2}
MAX_RADIUS = 1000


@dataclass(frozen=True, eq=False)  # make_operator's cache makes equal settings one object
class Operator:
    samples: Samples
    mapping: str
    strict: bool
    radius: float

    @cached_property
    def n_bins(self) -> int:
        points = self.samples.n_points
        return {
            "none": 1 << points,
            # Burnside's count of binary necklaces.
            "ri": sum(1 << math.gcd(turn, points) for turn in range(points)) // points,
            "u2": points * (points - 1) + 3,
            "riu2": points + 2,
        }[self.mapping]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest unsigned type that holds every code."""
        n_values = 1 << self.samples.n_points if self.mapping == "ri" else self.n_bins
        return np.min_scalar_type(n_values - 1)

    def to_bins(self, codes: Array) -> Array:
        """Histogram bins of mapped codes. Only ``ri`` has gaps to close."""
        bins: Array = like(self._ri_bins, codes)[codes] if self.mapping == "ri" else codes
        return bins

    @cached_property
    def _ri_bins(self) -> Array:
        is_least = np.empty(1 << self.samples.n_points, bool)
        _lbp.mark_least_turns(self.samples.n_points, is_least)
        bins = np.zeros(len(is_least), np.min_scalar_type(self.n_bins - 1))
        bins[is_least] = np.arange(self.n_bins)
        return bins


def make_operator(
    n_points: int = 8,
    radius: float = 1,
    mapping: str = "none",
    sampling: str = "circle",
    ties: str = "set",
) -> Operator:
    try:
        return _checked_operator(n_points, radius, mapping, sampling, ties)
    except TypeError:  # the cache cannot hash a list; let the checks say which setting is one
        return _checked_operator.__wrapped__(n_points, radius, mapping, sampling, ties)


@lru_cache(maxsize=64, typed=True)
def _checked_operator(
    n_points: int, radius: float, mapping: str, sampling: str, ties: str
) -> Operator:
    check_whole("n_points", n_points, 1, 32)
    check_number("radius", radius, MAX_RADIUS)
    check_choice("mapping", mapping, MAPPINGS)
    check_choice("sampling", sampling, ("circle", "square"))
    check_choice("ties", ties, ("set", "strict"))
    if sampling == "square" and (n_points != 8 or radius % 1):
        raise SettingError(
            "Square sampling takes 8 points and a whole radius, "
            f"got n_points={n_points} and radius={radius}. Use sampling='circle'."
        )
    samples = sample_table(int(n_points), float(radius), sampling == "square")
    return Operator(samples, mapping, ties == "strict", float(radius))


@may_use_gpu
def lbp(
    images: Any,
    n_points: int = 8,
    radius: float = 1,
    mapping: str = "none",
    n_jobs: int | None = None,
    *,
    sampling: str = "circle",
    ties: str = "set",
    out: Any = None,
    device: str = "cpu",
) -> Any:
    """Compute the local binary pattern of every pixel.

    Sample p lies at angle 2πp/P, anticlockwise from east, and has weight 2**p. Past the image's
    edge the nearest pixel repeats (scikit-image pads with zeros, and OpenCV crops). A code depends
    on its neighbourhood alone: not on position, brightness, dtype, thread count or processor.

    Parameters
    ----------
    images : array, shape (height, width) or (n_images, height, width)
        Grey values: uint8, uint16, or finite floats. A memory-mapped or Zarr array is read
        tile by tile, and a Dask array gives a lazy Dask array.
    n_points : int, default 8
        Samples round each pixel, 1 to 32.
    radius : float, default 1
        Their distance in pixels, above 0 and at most 1000.
    mapping : {"none", "ri", "u2", "riu2"}, default "none"
        "ri" ignores rotation: it gives the least of a code's rotations. "u2" numbers the codes
        that are edges, corners or spots and pools the rest, as scikit-image's "nri_uniform".
        "riu2" does both, as scikit-image's "uniform" (Ojala, Pietikäinen and Mäenpää 2002).
    n_jobs : int, optional
        Threads. The default is every core, or the limit set by `use_jobs`.
    sampling : {"circle", "square"}, default "circle"
        "square" is the original operator: the 8 neighbours, with no interpolation.
    ties : {"set", "strict"}, default "set"
        Whether a sample equal to the centre sets its bit, or only a brighter one does.
    out : array, optional
        Where to write the codes, tile by tile: a memory-mapped or Zarr array, say.
    device : {"cpu", "cuda"}, default "cpu"
        Where to compute. A CuPy or PyTorch array on a GPU is computed there, and gives CuPy's.

    Returns
    -------
    array, the shape of ``images``
        Codes, in the smallest unsigned dtype that holds them all.

    Examples
    --------
    >>> import eigenlens as el
    >>> int(el.lbp([[0, 9, 0], [0, 5, 9], [0, 0, 0]], sampling="square")[1, 1])  # east and north
    5
    """
    operator = make_operator(n_points, radius, mapping, sampling, ties)
    _arrays.refuse_masked(images)
    if is_on_gpu(images) and out is not None:
        raise InputError("out is for images on the host. On a GPU, use the array that is returned.")
    if out is not None or is_lazy(images) or (gpu_in_use() and not is_on_gpu(images)):
        images = images if is_lazy(images) else np.asarray(images)
        return _tiled_codes(images, operator, out, n_jobs)
    stack, shape = _arrays.as_stack(images)
    return stack_codes(stack, operator, n_jobs=n_jobs).reshape(shape)


def _tiled_codes(images: Any, operator: Operator, out: Any, n_jobs: int | None) -> Any:
    _arrays.check_image_shape(images.shape)
    reach = operator.samples.reach
    if out is not None:
        if out.shape != images.shape or not np.can_cast(operator.dtype, out.dtype):
            raise InputError(
                f"Expected out of shape {images.shape} and type {operator.dtype}, "
                f"got {out.shape} and {out.dtype}."
            )
        both_arrays = isinstance(out, np.ndarray) and isinstance(images, np.ndarray)
        if out is images or (both_arrays and np.may_share_memory(out, images)):
            raise InputError("out must not be the images themselves: tiles read their neighbours.")
    if is_dask(images):
        depth = (0, *(min(reach, side) for side in images.shape[-2:]))[-images.ndim :]
        empty = np.empty((0,) * images.ndim, operator.dtype)
        work = bind_device(partial(_block_codes, operator))
        codes = images.map_overlap(work, depth, "none", meta=empty)
        if out is None:
            return codes
        codes.store(out)
        return out
    if out is None:
        n_bytes = math.prod(images.shape) * operator.dtype.itemsize
        require_memory(n_bytes, "These codes", "Pass a memory-mapped array as out=.")
        out = np.empty(images.shape, operator.dtype)

    def inner_codes(stack: Array, tile: Tile, _: Any) -> Array:
        return run_on_device(stack_codes, stack, operator, n_jobs)[tile.inner]

    for tile, values in map_tiles(inner_codes, images, reach):
        write_tile(out, tile, values)
    return out


def _block_codes(operator: Operator, block: Array) -> Array:
    stack = _arrays.as_pixels(block).reshape(-1, *block.shape[-2:])
    return run_on_device(stack_codes, stack, operator, 1).reshape(block.shape)


def stack_codes(stack: Array, operator: Operator, n_jobs: int | None = None) -> Array:
    """Codes of a checked stack."""
    bars = shared_bars(0, 0, 0, operator.strict, stack.dtype.kind == "u")
    if is_on_gpu(stack):
        mapping = MAPPINGS[operator.mapping]
        return _gpu.compute_codes(stack, operator.samples, bars[0], mapping, operator.dtype)
    return np.asarray(host_codes(stack, operator, bars, 1, n_jobs)[0])


def host_codes(
    stack: Array, operator: Operator, bars: Array, n_codes: int, n_jobs: int | None = None
) -> Array:
    """One stack of codes or two, by `comparison_bars`, in a single pass."""
    out, pixels = np.empty((n_codes, *stack.shape), operator.dtype), readonly(stack)
    tiling = Tiling.of(operator.samples, stack)
    compute = _lbp.code_kernel(MAPPINGS[operator.mapping])
    tables = *tiling, *operator.samples[1:5], bars

    def fill(rows: slice) -> None:
        scratch, narrow = tiling.scratch(3, np.uint32), np.empty(tiling.run_length, out.dtype)
        buffers = tiling.tile(stack.dtype), scratch, scratch[1] if n_codes > 1 else None, narrow
        compute(pixels, rows.start, rows.stop, *tables, *buffers, out)

    n_rows = len(stack) * stack.shape[1]
    if stack.size <= _arrays.PIXELS_PER_BATCH and n_jobs is None:
        fill(slice(0, n_rows))
    else:
        # Few, long tasks, so that threads seldom queue for the GIL or fault on the same page.
        share = min(stack.size // (2 * count_jobs(n_jobs)) + stack.shape[2], 1 << 24)
        task_rows = max(share, _arrays.PIXELS_PER_BATCH) // stack.shape[2]
        map_parallel(fill, spans(n_rows, task_rows), n_jobs)
    return out


def comparison_bars(least: Any, high: Any, low: Any, strict: bool, whole: bool) -> Array:
    """Three thresholds of sample - centre, as the kernel takes them, for each image or for all.

    The first code marks what reaches ``least``. The second marks what reaches ``high``, or is no
    more than ``low``. With ``strict``, a tie counts for none of them.
    """
    thresholds = np.column_stack(np.broadcast_arrays(least, high, low)).astype(np.float64)
    bars = (thresholds[..., None] * (1, WEIGHT_SUM)).reshape(-1, 6)
    beyond = np.repeat([strict, strict, not strict], 2)
    if whole:
        bars = np.where(beyond, np.floor(bars) + 1, np.ceil(bars))
        return np.asarray(np.clip(bars, -(2**31), 2**31 - 1), np.int32)
    return np.where(beyond, np.nextafter(bars, np.inf), bars)


shared_bars = lru_cache(maxsize=64)(comparison_bars)

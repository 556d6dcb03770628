"""Histograms of local patterns over grids of cells."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenlens._device import is_on_gpu, like, may_use_gpu, namespace, to_device
from eigenlens._machine import limit_threads, require_memory
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_pair
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_pixels, as_stack, check_image_shape, for_batches, has_masked
from eigenlens.ops.patterns._levels import Coder, Level, make_levels
from eigenlens.ops.pixels._cells import add_counts, cell_of_pixel, count_cells, count_dtype
from eigenlens.ops.pixels._tiles import Tile, is_lazy, map_tiles

NORMS = ("l1", "sqrt", "count")
Cells = tuple[Coder, Array, Array]
"""What to count, and the cell of each row and of each column."""
_TILED_FROM = 1 << 22  # pixels, past which a whole image of floats takes too much memory


def normalize_counts(counts: Array, norm: str) -> Array:
    """Apply a norm along the last axis."""
    if norm == "count":
        return counts
    shares = counts.astype(np.float32)
    shares /= np.maximum(counts.sum(-1, keepdims=True), 1).astype(np.float32)
    return np.sqrt(shares, out=shares) if norm == "sqrt" else shares


def check_grids(shape: tuple[int, ...], levels: Sequence[Level]) -> None:
    for rows, columns in (level.grid for level in levels):
        if shape[0] < rows or shape[1] < columns:
            raise InputError(
                f"A {rows} x {columns} grid needs at least that many pixels, got a "
                f"{shape[0]} x {shape[1]} image. Enlarge the image or use a coarser grid."
            )


def check_mask(mask: Any, shape: tuple[int, ...]) -> None:
    if tuple(np.shape(mask)) not in (shape, shape[-2:]):
        raise InputError(f"Expected a mask of shape {shape[-2:]}, got {np.shape(mask)}.")


def split_masked(images: Any, mask: Any) -> tuple[Any, Any]:
    """A masked array as plain values, and a ``mask`` that also leaves out what it hides."""
    mask = np.ma.filled(mask, False) if has_masked(mask) else mask
    if not has_masked(images):
        return images, mask
    as_stack([np.ma.filled(image, 0) for image in images])  # checks all but the hidden values
    masked = np.ma.array(images, copy=True)
    values, hidden = masked.data, np.ma.getmaskarray(masked)
    for index in np.ndindex(values.shape[:-2]):
        _fill_gaps(values[index], hidden[index])
    if mask is None:
        return values, ~hidden
    check_mask(mask, values.shape)
    return values, ~hidden & np.asarray(mask, bool)


def _fill_gaps(image: Array, hidden: Array) -> None:
    """Hidden pixels are still neighbours, so marks such as NaN and -9999 become the median."""
    if hidden.all():
        image[:] = 0
    elif image.dtype != np.uint8:
        shown = image[~hidden]
        low, high = np.float64(shown.min()), np.float64(shown.max())
        image[~((2 * low - high <= image) & (image <= 2 * high - low))] = np.median(shown)


def hide_masked(bins: Array, mask: Array, n_bins: int) -> Array:
    """Send masked pixels to one more bin, which the caller drops."""
    return np.where(mask, bins, np.uint32(n_bins))


@may_use_gpu
def _count_tile(
    plan: Sequence[Cells],
    means: dict[Coder, Array],
    device: str,
    stack: Array,
    tile: Tile,
    mask: Array | None,
) -> list[Array]:
    """For each level, counts (images, channels, rows, columns, bins) of the cells that are met."""
    results, given = [], stack
    stack = to_device(stack, device)
    mask = None if mask is None else like(mask, stack)
    coded: dict[Coder, list[Array]] = {}
    for coder, row_cells, column_cells in plan:
        if coder not in coded:
            own = means[coder][tile.place[0]] if coder in means else None
            coded = {coder: [bins[tile.inner] for bins in coder.bins(stack, own)]}
        rows, columns = (c - c[0] for c in (row_cells[tile.place[1]], column_cells[tile.place[2]]))
        shape = len(stack), int(rows[-1]) + 1, int(columns[-1]) + 1, coder.n_bins + 1
        counts = namespace(stack).zeros((coder.n_channels, *shape), np.uint32)
        for bins, channel in zip(coded[coder], counts, strict=True):
            shown = bins if mask is None else hide_masked(bins, mask, coder.n_bins)
            add_counts(shown, rows, columns, channel)
        results.append(like(counts[..., :-1].swapaxes(0, 1), given))
    return results


def _tile_totals(coders: Sequence[Coder], stack: Array, tile: Tile, _: Any) -> list[Array]:
    return [coder.totals(stack, tile.inner) for coder in coders]


def _counted_parts(images: Any, plan: Sequence[Cells], mask: Any, device: str) -> Any:
    """Patterns that compare with means of the whole image take a pass for those first."""
    halo = max(coder.halo for coder, _, _ in plan)
    means: dict[Coder, Array] = {}
    plain = all(coder.pattern == "binary" and not coder.smoothing for coder, _, _ in plan)
    shrink = 1 if plain else 2  # the others take 8 bytes a pixel, some of them twice
    if coders := list({coder: None for coder, _, _ in plan if coder.uses_means}):
        for tile, totals in map_tiles(partial(_tile_totals, coders), images, halo, None, shrink):
            for coder, sums in zip(coders, totals, strict=True):
                blank = np.zeros((math.prod(images.shape[:-2]), sums.shape[1]))
                means.setdefault(coder, blank)[tile.place[0]] += sums
    means = {coder: sums / math.prod(images.shape[-2:]) for coder, sums in means.items()}
    return map_tiles(partial(_count_tile, plan, means, device), images, halo, mask, shrink)


def _count(
    images: Any,
    plan: Sequence[Cells],
    dtype: Any,
    norm: str,
    mask: Any,
    n_jobs: int | None,
    device: str,
) -> list[Array]:
    check_choice("norm", norm, NORMS)
    for coder, _, _ in plan:
        coder.check_runs_on("cuda" if is_on_gpu(images) else device)
    if mask is not None:
        mask = to_device(mask, "cpu") if is_lazy(mask) or is_on_gpu(mask) else np.asarray(mask)
        check_mask(mask, images.shape)
    n_images = math.prod(images.shape[:-2])
    shapes = [
        (n_images, c.n_channels, int(rows[-1]) + 1, int(columns[-1]) + 1, c.n_bins)
        for c, rows, columns in plan
    ]
    require_memory(
        12 * sum(map(math.prod, shapes)), "These histograms", "Use larger cells or mapping='riu2'."
    )
    totals = [namespace(images).zeros(shape, dtype) for shape in shapes]
    with limit_threads(n_jobs):
        for tile, results in _counted_parts(images, plan, mask, device):
            for total, counts, (_, rows, columns) in zip(totals, results, plan, strict=True):
                top, left = int(rows[tile.place[1].start]), int(columns[tile.place[2].start])
                cells = total[
                    tile.place[0], :, top : top + counts.shape[2], left : left + counts.shape[3]
                ]
                cells += counts.astype(dtype)
    return [normalize_counts(total, norm) for total in totals]


def describe_tiled(
    images: Any, levels: Sequence[Level], norm: str, mask: Any, n_jobs: int | None, device: str
) -> Array:
    check_image_shape(images.shape)
    height, width = images.shape[-2:]
    check_grids((height, width), levels)
    plan = [
        (lv.coder, cell_of_pixel(height, lv.grid[0]), cell_of_pixel(width, lv.grid[1]))
        for lv in levels
    ]
    dtype = np.result_type(*(count_dtype(images.shape, level.grid) for level in levels))
    parts = _count(images, plan, dtype, norm, mask, n_jobs, device)
    rows = [p.reshape(*images.shape[:-2], lv.size) for p, lv in zip(parts, levels, strict=True)]
    return np.concatenate(rows, -1)


def describe_patches(
    image: Any,
    patch: Size,
    levels: Sequence[Level],
    norm: str,
    mask: Any,
    n_jobs: int | None,
    device: str,
) -> Array:
    if len(image.shape) != 2 or 0 in image.shape:
        raise InputError(f"Expected one grey image (height, width), got shape {image.shape}.")
    rows, columns = (
        np.arange(n, dtype=np.uint64) // side for n, side in zip(image.shape, patch, strict=True)
    )
    plan = [(level.coder, rows, columns) for level in levels]
    parts = _count(image, plan, np.min_scalar_type(patch[0] * patch[1]), norm, mask, n_jobs, device)
    return np.concatenate([channel for part in parts for channel in part[0]], -1)


def describe(
    images: Images, levels: Sequence[Level], norm: str, mask: Any = None, n_jobs: int | None = None
) -> Array:
    """The joined histograms of checked images, one row each."""
    check_choice("norm", norm, NORMS)
    shapes = {images.shape[1:]} if isinstance(images, np.ndarray) else {i.shape for i in images}
    for shape in shapes:
        check_grids(shape, levels)
        if mask is not None:
            check_mask(mask, (len(images), *shape))
            mask = np.broadcast_to(np.asarray(mask, bool), (len(images), *shape))
    counter = np.result_type(*{count_dtype(s, level.grid) for s in shapes for level in levels})
    dtype = counter if norm == "count" else np.dtype(np.float32)
    length = sum(level.size for level in levels)
    require_memory(
        len(images) * length * dtype.itemsize,
        f"{len(images):,} histograms of {length:,} values",
        "Use mapping='u2', a coarser grid or fewer images at a time.",
    )
    out = np.empty((len(images), length), dtype)
    # Narrow counters pay only where they are the result; one type for the rest compiles less.
    counter = counter if norm == "count" else np.promote_types(counter, np.uint32)

    def fill(stack: Array, span: slice) -> None:
        if stack[0].size > _TILED_FROM:
            own = None if mask is None else mask[span]
            out[span] = describe_tiled(stack, levels, norm, own, None, "cpu")
            return
        coded: dict[Coder, list[Array]] = {}
        start = 0
        for level in levels:
            if level.coder not in coded:
                coded = {level.coder: level.coder.bins(stack)}
            n_bins = level.coder.n_bins
            for bins in coded[level.coder]:
                shown = bins if mask is None else hide_masked(bins, mask[span], n_bins)
                counts = count_cells(shown, n_bins + (mask is not None), level.grid, counter)
                values = normalize_counts(counts[..., :n_bins], norm).reshape(len(stack), -1)
                out[span, start : start + values.shape[1]] = values
                start += values.shape[1]

    if len(images):
        for_batches(fill, images, n_jobs)
    return out


def _sliceable(images: Any) -> Any:
    return images if is_lazy(images) else as_pixels(images)


@may_use_gpu
def lbp_histograms(
    images: Any,
    n_points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: str | Sequence[str] = "none",
    n_jobs: int | None = None,
    *,
    grid: int | Size | Sequence[Size] = 1,
    pyramid: bool = False,
    norm: str = "l1",
    mask: Any = None,
    pattern: str | Sequence[str] = "binary",
    smoothing: float | Sequence[float] = 0,
    threshold: float | Sequence[float] = 5,
    sampling: str | Sequence[str] = "circle",
    ties: str | Sequence[str] = "set",
    device: str = "cpu",
) -> Array:
    """Count local patterns over one grid of cells or several, and join the histograms.

    The length depends on the settings alone. Every pixel is counted, also where the grid does not
    divide the image (OpenCV drops those). An option given as a list has one value for each level,
    which is how pyramids get their own operators and how multi-scale descriptors are written.

    Parameters
    ----------
    images, n_points, radius, mapping, n_jobs, sampling, ties, device
        As for `lbp`. Memory-mapped, Zarr and Dask arrays are counted tile by tile, with the same
        result; "completed" and "variance" take a first pass for the means of the whole image.
    grid : int, (rows, columns) or list of (rows, columns), default 1
        The cells of each level.
    pyramid : bool, default False
        Use three levels: the whole image, ``grid``, and ``grid`` doubled.
    norm : {"l1", "sqrt", "count"}, default "l1"
        Each cell sums to 1; the square root of that, which suits linear classifiers; or raw
        counts, in the smallest unsigned dtype.
    mask : bool array, shape (height, width) or that of ``images``, optional
        Count only the pixels where it is true. A cell with none is all zeros. What a NumPy masked
        array hides is left out too. Pixels that are left out still serve as neighbours, but a
        hidden NaN, or a value like -9999 far outside the others, does so as their median.
    pattern : {"binary", "ternary", "completed", "variance"}, default "binary"
        What to count: `lbp` codes; the two codes of `ltp`, one after the other; the three of
        `clbp`, jointly; or `lbp` codes jointly with 8 octaves of `local_variance`.
    smoothing : float, default 0
        Sigma of a Gaussian blur applied first, in pixels.
    threshold : float, default 5
        As for `ltp`.

    Returns
    -------
    array, shape (n_features,) or (n_images, n_features)
        Level by level, cells row by row, then bins. float32 unless ``norm="count"``.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.lbp_histograms(np.eye(32), mapping="u2", grid=2, pyramid=True).shape  # 59 * 21
    (1239,)
    """
    operator = {"n_points": n_points, "radius": radius, "mapping": mapping, "sampling": sampling}
    coding = {"ties": ties, "pattern": pattern, "smoothing": smoothing, "threshold": threshold}
    levels = make_levels(grid, pyramid, **operator, **coding)
    images, mask = split_masked(images, mask)
    if is_lazy(images) or is_on_gpu(images) or device != "cpu":
        return describe_tiled(_sliceable(images), levels, norm, mask, n_jobs, device)
    stack, shape = as_stack(images)
    rows = describe(stack, levels, norm, mask, n_jobs)
    return rows.reshape(*shape[:-2], rows.shape[1])


@may_use_gpu
def histogram_map(
    image: Any,
    patch: int | Size,
    n_points: int | Sequence[int] = 8,
    radius: float | Sequence[float] = 1,
    mapping: str | Sequence[str] = "riu2",
    n_jobs: int | None = None,
    *,
    norm: str = "l1",
    mask: Any = None,
    pattern: str | Sequence[str] = "binary",
    smoothing: float | Sequence[float] = 0,
    threshold: float | Sequence[float] = 5,
    device: str = "cpu",
) -> Array:
    """Compute a histogram for each patch of an image of any size, for texture segmentation.

    Parameters
    ----------
    image : array, shape (height, width)
        In memory, memory-mapped, Zarr or Dask.
    patch : int or (height, width)
        Patches start at the top left; those at the far edges may be smaller.
    n_points, radius, mapping, n_jobs, norm, mask, pattern, smoothing, threshold, device
        As for `lbp_histograms`, but ``mapping`` defaults to "riu2".

    Returns
    -------
    array, shape (rows of patches, columns of patches, n_features)

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.histogram_map(np.eye(100), 32, radius=[1, 3]).shape
    (4, 4, 20)
    """
    operator = {"n_points": n_points, "radius": radius, "mapping": mapping}
    levels = make_levels(
        1, False, **operator, pattern=pattern, smoothing=smoothing, threshold=threshold
    )
    image, mask = split_masked(image, mask)
    return describe_patches(
        _sliceable(image), check_pair("patch", patch), levels, norm, mask, n_jobs, device
    )

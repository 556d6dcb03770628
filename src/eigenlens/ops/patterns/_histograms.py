"""Histograms of local patterns over grids of cells.

Images in memory are counted whole, in batches. Those that are very large, on disk or bound for a
GPU are counted tile by tile, with the same result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from eigenlens._device import as_array, gpu_in_use, like, may_use_gpu, namespace, to_device, to_host
from eigenlens._machine import limit_threads, require_memory
from eigenlens._messages import InputError, SettingError, option
from eigenlens._settings import check_choice, check_pair
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_pixels, as_stack, check_image_shape, for_batches, has_masked
from eigenlens.ops.patterns._levels import Coder, Level, make_levels
from eigenlens.ops.pixels._cells import add_counts, cell_of_pixel, count_cells
from eigenlens.ops.pixels._regions import blank_counts, count_regions, find_runs
from eigenlens.ops.pixels._tiles import Tile, is_lazy, map_tiles

NORMS = ("l1", "sqrt", "count")
Cells = tuple[Coder, Array, Array]
"""What to count, and the cell of each row and of each column."""
_TILED_FROM = 1 << 22  # pixels, past which a whole image of floats takes too much memory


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
    regions: Any = None,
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
        Numbers may stand for it, if they are 0 and one other.
    regions : integer array, shape (height, width) or that of ``images``, optional
        A label image, in which 0 is background. There is a row for each other number in it, in
        ascending order, as from scikit-image's ``regionprops``; in a stack, it is all zeros for
        an image that lacks the number. It takes no grid, mask or GPU.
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
        Level by level, cells row by row, then bins. float32 unless ``norm="count"``. With
        ``regions``, (n_regions, n_features) or (n_images, n_regions, n_features).

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.lbp_histograms(np.eye(32), mapping="u2", grid=2, pyramid=True).shape  # 59 * 21
    (1239,)
    """
    operator = {"n_points": n_points, "radius": radius, "mapping": mapping, "sampling": sampling}
    coding = {"ties": ties, "pattern": pattern, "smoothing": smoothing, "threshold": threshold}
    levels = make_levels(grid, pyramid, **operator, **coding)
    check_choice("norm", norm, NORMS)
    images, mask = _split_masked(images, mask)
    if regions is not None:
        if mask is not None:
            raise InputError(
                f"{option('regions')} takes no mask and no masked image. "
                "Give the pixels to leave out the label 0."
            )
        return describe_regions(images, levels, norm, regions, n_jobs)
    if is_lazy(images):
        return _describe_tiled(images, levels, norm, mask, n_jobs)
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
    coding = {"pattern": pattern, "smoothing": smoothing, "threshold": threshold}
    levels = make_levels(1, False, **operator, **coding)
    check_choice("norm", norm, NORMS)
    height, width = check_pair("patch", patch)
    image, mask = _split_masked(image, mask)
    image = image if is_lazy(image) else as_pixels(image)
    if len(image.shape) != 2 or 0 in image.shape:
        raise InputError(f"Expected one grey image (height, width), got shape {image.shape}.")
    rows = np.arange(image.shape[0], dtype=np.uint64) // height
    columns = np.arange(image.shape[1], dtype=np.uint64) // width
    plan = [(level.coder, rows, columns) for level in levels]
    parts = _count_tiles(image, plan, np.min_scalar_type(height * width), mask, n_jobs)
    return np.concatenate([channel for part in parts for channel in _normalize(part, norm)[0]], -1)


def _check_shape(name: str, given: Any, shape: tuple[int, ...]) -> None:
    if tuple(np.shape(given)) not in (shape, shape[-2:]):
        raise InputError(f"Expected {name} of shape {shape[-2:]}, got {np.shape(given)}.")


def _check_mask(mask: Any, shape: tuple[int, ...]) -> None:
    _check_shape("a mask", mask, shape)
    if (mask := mask if is_lazy(mask) else as_array(mask)).dtype == bool:
        return
    tiles = map_tiles(lambda tile, *_: np.unique(to_host(tile)).tolist(), mask, 0)
    if len(values := {value for _, own in tiles for value in own} - {0}) > 1:
        raise InputError(
            f"Expected a mask of 0 and one other value, got {len(values):,} others. For a row for "
            f"each region of a label image, give it to lbp_histograms as {option('regions')}. "
            "To pool them all, give mask > 0."
        )


def _split_masked(images: Any, mask: Any) -> tuple[Any, Any]:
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
    _check_mask(mask, values.shape)
    return values, ~hidden & np.asarray(mask, bool)


def _fill_gaps(image: Array, hidden: Array) -> None:
    """Hidden pixels are still neighbours, so marks such as NaN and -9999 become the median."""
    if hidden.all():
        image[:] = 0
    elif image.dtype != np.uint8:
        shown = image[~hidden]
        low, high = np.float64(shown.min()), np.float64(shown.max())
        image[~((2 * low - high <= image) & (image <= 2 * high - low))] = np.median(shown)


def _hide_masked(bins: Array, mask: Array | None, n_bins: int) -> Array:
    """Send masked pixels to one more bin, which the caller drops."""
    return bins if mask is None else np.where(mask, bins, np.uint32(n_bins))


def _normalize(counts: Array, norm: str) -> Array:
    """Apply a norm along the last axis."""
    if norm == "count":
        return counts
    shares = counts.astype(np.float32)
    shares /= np.maximum(counts.sum(-1, keepdims=True), 1).astype(np.float32)
    return np.sqrt(shares, out=shares) if norm == "sqrt" else shares


def _check_grids(shapes: set[Size], levels: Sequence[Level]) -> np.dtype[Any]:
    """Require every grid to fit every image, and return the type that can count any cell."""
    largest = 1
    for (height, width), (rows, columns) in product(shapes, (level.grid for level in levels)):
        if height < rows or width < columns:
            raise InputError(
                f"A {rows} x {columns} grid needs at least that many pixels, got a "
                f"{height} x {width} image. Enlarge the image or use a coarser grid."
            )
        largest = max(largest, math.ceil(height / rows) * math.ceil(width / columns))
    return np.min_scalar_type(largest)


def describe(
    images: Images, levels: Sequence[Level], norm: str, mask: Any = None, n_jobs: int | None = None
) -> Array:
    """The joined histograms of checked images, one row each."""
    if gpu_in_use():
        alike = not isinstance(images, list) or len({(i.shape, i.dtype) for i in images}) == 1
        stacks = [as_array(images)] if alike else [image[None] for image in images]
        return np.concatenate([_describe_tiled(s, levels, norm, mask, n_jobs) for s in stacks])
    shapes = {images.shape[1:]} if isinstance(images, np.ndarray) else {i.shape for i in images}
    counter = _check_grids(shapes, levels)
    for shape in shapes if mask is not None else ():
        _check_mask(mask, (len(images), *shape))
        mask = np.broadcast_to(np.asarray(mask, bool), (len(images), *shape))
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
        own_mask = None if mask is None else mask[span]
        if stack[0].size > _TILED_FROM:
            out[span] = _describe_tiled(stack, levels, norm, own_mask, None)
            return
        start = 0
        for coder, alike in groupby(levels, lambda level: level.coder):
            channels = [_hide_masked(bins, own_mask, coder.n_bins) for bins in coder.bins(stack)]
            for level, bins in product(alike, channels):
                counts = count_cells(bins, coder.n_bins + (mask is not None), level.grid, counter)
                values = _normalize(counts[..., : coder.n_bins], norm).reshape(len(stack), -1)
                out[span, start : start + values.shape[1]] = values
                start += values.shape[1]

    if len(images):
        for_batches(fill, images, n_jobs)
    return out


def _describe_tiled(
    images: Any, levels: Sequence[Level], norm: str, mask: Any, n_jobs: int | None
) -> Array:
    check_image_shape(images.shape)
    *leading, height, width = images.shape
    counter = _check_grids({(height, width)}, levels)
    plan = [
        (level.coder, cell_of_pixel(height, level.grid[0]), cell_of_pixel(width, level.grid[1]))
        for level in levels
    ]
    parts = [_normalize(part, norm) for part in _count_tiles(images, plan, counter, mask, n_jobs)]
    return np.concatenate([p.reshape(*leading, math.prod(p.shape[1:])) for p in parts], -1)


def _count_tiles(
    images: Any, plan: Sequence[Cells], dtype: Any, mask: Any, n_jobs: int | None
) -> list[Array]:
    """For each level, counts of shape (images, channels, rows, columns, bins)."""
    if mask is not None:
        mask = mask if is_lazy(mask) else as_array(mask)
        _check_mask(mask, images.shape)
    n_images = math.prod(images.shape[:-2])
    shapes = [
        (n_images, coder.n_channels, int(rows[-1]) + 1, int(columns[-1]) + 1, coder.n_bins)
        for coder, rows, columns in plan
    ]
    n_bytes = 12 * sum(map(math.prod, shapes))
    require_memory(n_bytes, "These histograms", "Use larger cells or mapping='riu2'.")
    totals = [namespace(images).zeros(shape, dtype) for shape in shapes]
    with limit_threads(n_jobs):
        coders = [coder for coder, _, _ in plan]
        for tile, results in _counted_tiles(partial(_count_tile, plan), images, coders, mask):
            for total, counts, (_, rows, columns) in zip(totals, results, plan, strict=True):
                top, left = int(rows[tile.place[1].start]), int(columns[tile.place[2].start])
                bottom, right = top + counts.shape[2], left + counts.shape[3]
                cells = total[tile.place[0], :, top:bottom, left:right]
                cells += counts.astype(dtype)
    return totals


def _counted_tiles(
    count: Callable[..., Any], images: Any, every: Sequence[Coder], mask: Any
) -> Iterator[tuple[Tile, Any]]:
    """Patterns that compare with means of the whole image take a pass for those first."""
    halo = max(coder.halo for coder in every)
    means: dict[Coder, Array] = {}
    plain = all(coder.pattern == "binary" and not coder.smoothing for coder in every)
    shrink = 1 if plain else 2  # the others take 8 bytes a pixel, some of them twice
    if coders := list({coder: None for coder in every if coder.uses_means}):
        for tile, totals in map_tiles(partial(_tile_totals, coders), images, halo, None, shrink):
            for coder, sums in zip(coders, totals, strict=True):
                blank = np.zeros((math.prod(images.shape[:-2]), sums.shape[1]))
                means.setdefault(coder, blank)[tile.place[0]] += sums
    means = {coder: sums / math.prod(images.shape[-2:]) for coder, sums in means.items()}
    return map_tiles(partial(count, means), images, halo, mask, shrink)


def _tile_totals(coders: Sequence[Coder], stack: Array, tile: Tile, _: Any) -> list[Array]:
    return [coder.totals(stack, tile.inner) for coder in coders]


def _tile_bins(coder: Coder, means: dict[Coder, Array], stack: Array, tile: Tile) -> list[Array]:
    coded = coder.bins(stack, means[coder][tile.place[0]] if coder in means else None)
    return [bins[tile.inner] for bins in coded]


def _count_tile(
    plan: Sequence[Cells], means: dict[Coder, Array], given: Array, tile: Tile, mask: Array | None
) -> list[Array]:
    """For each level, counts (images, channels, rows, columns, bins) of the cells that are met."""
    results, stack = [], to_device(given)
    mask = None if mask is None else like(mask, stack) != 0
    for coder, alike in groupby(plan, lambda cells: cells[0]):
        coded = _tile_bins(coder, means, stack, tile)
        channels = [_hide_masked(bins, mask, coder.n_bins) for bins in coded]
        for _, row_cells, column_cells in alike:
            rows, columns = row_cells[tile.place[1]], column_cells[tile.place[2]]
            rows, columns = rows - rows[0], columns - columns[0]
            shape = len(stack), int(rows[-1]) + 1, int(columns[-1]) + 1, coder.n_bins + 1
            counts = namespace(stack).zeros((coder.n_channels, *shape), np.uint32)
            for bins, channel in zip(channels, counts, strict=True):
                add_counts(bins, rows, columns, channel)
            results.append(like(counts[..., :-1].swapaxes(0, 1), given))
    return results


def _count_tile_regions(
    coders: Sequence[Coder], means: dict[Coder, Array], stack: Array, tile: Tile, regions: Array
) -> tuple[Array, list[Array]]:
    """The labels that are met, and for each channel of each level, their counts."""
    runs = find_runs(np.broadcast_to(regions, stack[tile.inner].shape))
    return runs.labels, [
        count_regions(bins, coder.n_bins, runs)
        for coder in coders
        for bins in _tile_bins(coder, means, stack, tile)
    ]


def describe_regions(
    images: Any, levels: Sequence[Level], norm: str, regions: Any, n_jobs: int | None = None
) -> Array:
    """The joined histograms of each region of a label image, by ascending label."""
    if gpu_in_use() or any(level.grid != (1, 1) for level in levels):
        raise SettingError(f"{option('regions')} are counted whole, without a grid, on the CPU.")
    images = images if is_lazy(images) else as_pixels(images)
    regions = regions if is_lazy(regions) else np.ma.filled(regions, 0)
    check_image_shape(images.shape)
    _check_shape("regions", regions, images.shape)
    if regions.dtype.kind not in "ui":
        raise InputError(
            f"Expected {option('regions')} of an integer type, got {regions.dtype}. "
            "skimage.measure.label numbers the parts of a mask."
        )
    coders, leading = [level.coder for level in levels], images.shape[:-2]
    with limit_threads(n_jobs):
        tiles = list(_counted_tiles(partial(_count_tile_regions, coders), images, coders, regions))
    labels = np.unique([label for _, (own, _) in tiles for label in own])
    shape = math.prod(leading), len(labels), sum(level.size for level in levels)
    counts = blank_counts(shape, np.min_scalar_type(math.prod(images.shape[-2:])))
    for tile, (own, channels) in tiles:
        counts[tile.place[0], np.searchsorted(labels, own)] += np.concatenate(channels, -1)
    ends = np.cumsum([coder.n_bins for coder in coders for _ in range(coder.n_channels)])
    rows = np.concatenate([_normalize(part, norm) for part in np.split(counts, ends[:-1], -1)], -1)
    return rows.reshape(*leading, *shape[1:])

"""Histograms of local patterns over grids of cells."""

from collections.abc import Sequence
from typing import Any

from eigenlens._device import is_on_gpu, may_use_gpu
from eigenlens._settings import check_pair
from eigenlens._types import Array, Size
from eigenlens.ops._arrays import as_pixels, as_stack
from eigenlens.ops.patterns._counts import split_masked
from eigenlens.ops.patterns._describe import describe
from eigenlens.ops.patterns._levels import make_levels
from eigenlens.ops.patterns._tiled_histograms import describe_patches, describe_tiled
from eigenlens.ops.pixels._tiles import is_lazy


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

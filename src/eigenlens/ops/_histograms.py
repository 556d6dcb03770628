"""Histograms of local patterns over grids of cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._memory import require_memory
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images, Size
from eigenlens.ops._arrays import as_stack
from eigenlens.ops._batches import for_batches
from eigenlens.ops._cells import count_cells, count_dtype
from eigenlens.ops._levels import Coder, Level, make_levels

NORMS = ("l1", "sqrt", "count")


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
) -> Array:
    """Count local patterns over one grid of cells or several, and join the histograms.

    The length depends on the settings alone. Every pixel is counted, also where the grid does not
    divide the image (OpenCV drops those). An option given as a list has one value for each level,
    which is how pyramids get their own operators and how multi-scale descriptors are written.

    Parameters
    ----------
    images, n_points, radius, mapping, n_jobs, sampling, ties
        As for `lbp`.
    grid : int, (rows, columns) or list of (rows, columns), default 1
        The cells of each level.
    pyramid : bool, default False
        Use three levels: the whole image, ``grid``, and ``grid`` doubled.
    norm : {"l1", "sqrt", "count"}, default "l1"
        Each cell sums to 1; the square root of that, which suits linear classifiers; or raw
        counts, in the smallest unsigned dtype.
    mask : bool array, shape (height, width) or that of ``images``, optional
        Count only the pixels where it is true. A cell with none is all zeros.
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
    levels = make_levels(
        grid,
        pyramid,
        n_points=n_points,
        radius=radius,
        mapping=mapping,
        sampling=sampling,
        ties=ties,
        pattern=pattern,
        smoothing=smoothing,
        threshold=threshold,
    )
    stack, shape = as_stack(images)
    return describe(stack, levels, norm, mask, n_jobs).reshape(*shape[:-2], -1)


def normalize_counts(counts: Array, norm: str) -> Array:
    """Apply a norm along the last axis."""
    if norm == "count":
        return counts
    shares = counts.astype(np.float32)
    shares /= np.maximum(shares.sum(-1, keepdims=True), 1)
    return np.sqrt(shares, out=shares) if norm == "sqrt" else shares


def check_grids(shape: tuple[int, ...], levels: Sequence[Level]) -> None:
    for rows, columns in (level.grid for level in levels):
        if shape[0] < rows or shape[1] < columns:
            raise InputError(
                f"A {rows} x {columns} grid needs at least that many pixels, got a "
                f"{shape[0]} x {shape[1]} image. Enlarge the image or use a coarser grid."
            )


def as_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    if np.shape(mask) not in (shape, shape[-2:]):
        raise InputError(f"Expected a mask of shape {shape[-2:]}, got {np.shape(mask)}.")
    return np.broadcast_to(np.asarray(mask, bool), shape)


def hide_masked(bins: Array, mask: Array, n_bins: int) -> Array:
    """Send masked pixels to one more bin, which the caller drops."""
    return np.where(mask, bins, np.uint32(n_bins))


def describe(
    images: Images, levels: Sequence[Level], norm: str, mask: Any = None, n_jobs: int | None = None
) -> Array:
    """The joined histograms of checked images, one row each."""
    check_choice("norm", norm, NORMS)
    shapes = {images.shape[1:]} if isinstance(images, np.ndarray) else {i.shape for i in images}
    for shape in shapes:
        check_grids(shape, levels)
        mask = None if mask is None else as_mask(mask, (len(images), *shape))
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
